//! End-to-end tests on real processes. They share one binary so that the suite links once.

mod acl;
mod admin;
mod bench;
mod cluster;
mod failover;
mod limits;
mod membership;
mod memory;
mod monitoring;
mod node;
mod patterns;
mod persistence;
mod pubsub;
mod resharding;
mod router;
mod scale;
mod scripts;
mod security;
#[allow(dead_code, unused_imports)]
mod support;
mod up;
mod web;
