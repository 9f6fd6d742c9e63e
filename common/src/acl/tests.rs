use proptest::prelude::*;

use super::*;
use crate::command::{self, Command, Flags, Group, KeyFlags};
use crate::resp::split_words;

fn set(users: &mut Users, text: &str) -> Result<usize, ChangeError> {
    users.apply(&Change::Set(file::parse_definition(text)?, ChannelDefault::None))
}

fn rules() -> impl Strategy<Value = String> {
    let grant = r#"(%R|%W|%RW)?~[ab]?[*)"\\]?|&[ab]?\*?|reset(keys|channels)|[+-](@all|@read|@slow|get|set|client|client\|id)|\+select\|[01]"#;
    let selector = prop::collection::vec(grant, 0..4).prop_map(|grants| format!("({})", grants.join(" ")));
    let rule =
        prop_oneof![4 => grant, 1 => "on|off|nopass|resetpass|reset|clearselectors|[><][pq]", 1 => selector];
    prop::collection::vec(rule, 0..4).prop_map(|rules| format!("u {}", rules.join(" ")))
}

const REQUESTS: [&str; 9] = [
    "get a",
    "get b1",
    "set a 1",
    "set b 1 get",
    "exists a",
    "select 0",
    "client id",
    "spublish a 1",
    "mget a b",
];

proptest! {
    #[test]
    fn what_is_written_out_reads_back_with_the_same_rights(changes in prop::collection::vec(rules(), 1..6)) {
        let mut users = Users::default();
        for change in changes {
            let before = users.clone();
            prop_assert!(set(&mut users, &change).is_ok() || users == before);
        }
        let read = file::parse(&file::write(&users), ChannelDefault::All, users.default_user()).unwrap();
        prop_assert_eq!(file::write(&read), file::write(&users));
        prop_assert_eq!(&postcard::from_bytes::<Users>(&postcard::to_stdvec(&users).unwrap()).unwrap(), &users);
        for (user, read) in users.iter().zip(read.iter()) {
            prop_assert_eq!(split_words(file::directive(user).as_bytes()).unwrap().join(&b' '), user.line());
            let sent = User::decode_rights(&user.encode_rights()).unwrap();
            for request in REQUESTS.map(|request| Vec::from_iter(words(request.as_bytes()))) {
                let spec = command::resolve(&request).unwrap();
                let verdict = user.check(spec, &request);
                prop_assert_eq!([read.check(spec, &request), sent.check(spec, &request)], [verdict; 2]);
                prop_assert_eq!(user.permits(spec, &request), verdict.is_ok());
                prop_assert!(verdict.is_ok() || !user.is_unrestricted());
            }
        }
    }
}

#[test]
fn no_password_is_quoted_kept_or_shown() {
    let mut users = Users::default();
    for rules in ["u <hunter2", "u #hunter2", "u !hunter2", "u (+get >hunter2)", "u (>hunter2"] {
        assert!(!set(&mut users, rules).unwrap_err().to_string().contains("hunter2"), "{rules}");
    }
    let mistake = file::parse(b"user u >my hunter2", ChannelDefault::None, users.default_user()).unwrap_err();
    assert!(!mistake.to_string().contains("hunter2"));
    let change = Change::Set(file::parse_definition("u on >hunter2").unwrap(), ChannelDefault::None);
    users.apply(&change).unwrap();
    let (shown, hash) = (format!("{change:?} {users:?}"), PasswordHash::of(b"hunter2").to_string());
    assert!(!shown.contains("hunter2") && !shown.contains(&hash));
    assert!(memchr::memmem::find(&postcard::to_stdvec(&(change, users)).unwrap(), b"hunter2").is_none());
}

#[test]
fn users_and_rules_are_bounded() {
    let mut users = Users::default();
    assert_eq!(set(&mut users, &"u".repeat(MAX_NAME_LEN + 1)), Err(ChangeError::NameLength));
    assert_eq!(set(&mut users, &format!("u{}", " on".repeat(MAX_RULES + 1))), Err(ChangeError::TooManyRules));
    let mut outcomes = (0..).map(|n| set(&mut users, &format!("u ~{n}{}", "k".repeat(4000))));
    assert_eq!(outcomes.find_map(Result::err), Some(ChangeError::UserTooLarge));
    let mut outcomes = (0..).map(|n| set(&mut users, &format!("u{n} ~{}", "k".repeat(30_000))));
    assert_eq!(outcomes.find_map(Result::err), Some(ChangeError::Full));
    let text = String::from_iter((0..=MAX_USERS).map(|n| format!("user u{n}\n")));
    let mistake = file::parse(text.as_bytes(), ChannelDefault::None, users.default_user()).unwrap_err();
    assert_eq!(mistake.line, MAX_USERS + 1);
}

#[test]
fn a_file_never_undoes_requirepass() {
    let password = Some(PasswordHash::of(b"p"));
    let users = |text: &str| {
        file::parse(text.as_bytes(), ChannelDefault::None, Users::default().default_user())
            .unwrap()
            .requiring(password)
    };
    for text in ["", "user a on >q", "user default on nopass +@all"] {
        assert_eq!((users(text).required_password(), users(text).is_open()), (password, false), "{text}");
    }
    assert_eq!(users("user default on >q").required_password(), Some(PasswordHash::of(b"q")));
    assert!(users("user guest on nopass").is_open());
}

#[test]
fn a_write_needs_write_access_to_some_key() {
    let writes = Command::specs().filter(|spec| spec.is(Flags::WRITE) && !spec.keys.is_empty());
    // Redis counts these as reading.
    for spec in writes.filter(|spec| spec.group != Group::HyperLogLog && spec.name != "xreadgroup") {
        let changes = KeyFlags::INSERT | KeyFlags::UPDATE | KeyFlags::DELETE;
        assert!(spec.keys.iter().any(|keys| keys.flags.intersects(changes)), "{}", spec.name);
    }
}
