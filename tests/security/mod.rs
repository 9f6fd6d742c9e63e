//! The cluster secret, TLS, and the defaults that keep strangers out.

mod authority;
mod files;
mod secret;
mod tls;
