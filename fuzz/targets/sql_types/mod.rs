//! Column types, for the targets that read rows.

pub const TYPES: [&str; 14] = [
    "int",
    "int unsigned",
    "decimal(9,2)",
    "double",
    "date",
    "datetime(3)",
    "timestamp(6)",
    "time(1)",
    "char",
    "binary(4)",
    "enum('a')",
    "set('a','b')",
    "uuid",
    "json",
];
