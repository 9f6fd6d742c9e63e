//! ACL rules: as a file, as a request, and as another process sends them.

#![no_main]

use levee_common::acl::{Change, ChannelDefault, Definition, User, Users, file};
use levee_common::command;
use libfuzzer_sys::fuzz_target;

fn check(user: &User, request: &[&[u8]]) {
    if let Ok(spec) = command::resolve(request) {
        assert_eq!(user.permits(spec, request), user.check(spec, request).is_ok());
    }
}

fuzz_target!(|data: &[u8]| {
    let lines =
        Vec::from_iter(data.split(|&byte| byte == b'\n').map(|it| Vec::from_iter(it.split(|&b| b == b','))));
    let mut users =
        file::parse(data, ChannelDefault::None, Users::default().default_user()).unwrap_or_default();
    for words in &lines {
        let before = users.clone();
        let change = Definition::parse(words).map(|definition| Change::Set(definition, ChannelDefault::None));
        assert!(change.and_then(|change| users.apply(&change)).is_ok() || users == before);
    }
    let text = file::write(&users);
    assert_eq!(file::write(&file::parse(&text, ChannelDefault::All, users.default_user()).unwrap()), text);
    let sent = User::decode_rights(data);
    for user in users.iter().map(|user| &**user).chain(&sent) {
        lines.iter().for_each(|request| check(user, request));
    }
});
