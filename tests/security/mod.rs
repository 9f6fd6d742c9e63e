//! The cluster secret, TLS, and the defaults that keep strangers out.

pub mod authority;
mod exposure;
mod files;
mod secret;
mod tls;
