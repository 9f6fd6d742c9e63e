//! End-to-end tests on real processes. They share one binary so that the suite links once.

#[allow(dead_code, unused_imports)]
mod support;
