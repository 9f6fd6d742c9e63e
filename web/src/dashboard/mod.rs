//! The page in `web/dashboard/`, and the figures that it asks for.

mod hot_keys;
mod probe;
mod survey;
mod traffic;
mod view;

use axum::Router;
use axum::http::header::CONTENT_TYPE;
use axum::routing::get;

pub use self::survey::Survey;

macro_rules! assets {
    ($($kind:literal: $($name:literal)+;)*) => {
        [$($((concat!("/assets/", $name), $kind, include_str!(concat!("../../dashboard/", $name))),)+)*]
    };
}

pub fn files<S: Clone + Send + Sync + 'static>() -> Router<S> {
    let page = ("/", "text/html; charset=utf-8", include_str!("../../dashboard/index.html"));
    let assets = assets! {
        "image/svg+xml": "logo.svg";
        "text/css; charset=utf-8": "theme.css" "panels.css";
        "text/javascript; charset=utf-8":
            "dom.js" "feed.js" "format.js" "header.js" "lists.js" "main.js" "plan.js" "plots.js" "ring.js" "shards.js"
            "theme.js";
    };
    assets.into_iter().chain([page]).fold(Router::new(), |routes, (path, kind, content)| {
        routes.route(path, get(move || async move { ([(CONTENT_TYPE, kind)], content) }))
    })
}
