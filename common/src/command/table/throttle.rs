commands! {
    Throttle(ThrottleCommand) in String;

    /// Counts an action against a rate limit, and tells whether it is allowed.
    Throttle = "cl.throttle", -5, [WRITE DENYOOM FAST], [at(1) => RW ACCESS UPDATE];
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ThrottleError {
    #[error("ERR the rate must be at most one a nanosecond, and refill the burst within 100 years")]
    Rate,
}
