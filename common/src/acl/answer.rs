//! The subcommands of `ACL` that only read the users.

use ring::rand::{SecureRandom, SystemRandom};

use super::{Login, Users};
use crate::command::{
    self, AclCommand, AclError, Args, CATEGORIES, Command, CommandError, Excerpt, Flags, describe,
};
use crate::resp::Reply;

const MAX_PASSWORD_BITS: i64 = 4096;

/// Those that change something are the caller's to answer.
pub fn answer(
    command: AclCommand,
    request: &[&[u8]],
    users: &Users,
    login: &Login,
    reply: &mut Reply,
) -> Result<(), CommandError> {
    let args = request.get(2..).unwrap_or_default();
    match (command, args) {
        (AclCommand::Cat | AclCommand::GenPass, [_, _, ..]) => {
            return Err(AclError::ExtraArguments(Excerpt::new(request[1])).into());
        }
        (AclCommand::Cat, []) => reply.bulks(CATEGORIES.iter().map(|(name, _)| name)),
        (AclCommand::Cat, [name]) => {
            let known = CATEGORIES.iter().find(|(known, _)| name.eq_ignore_ascii_case(known.as_bytes()));
            let (category, _) = known.ok_or_else(|| AclError::UnknownCategory(Excerpt::new(name)))?;
            let members = Command::specs().filter(|spec| spec.is_in(category));
            reply.bulks(Vec::from_iter(members.map(|spec| spec.name)));
        }
        (AclCommand::DryRun, [name, request @ ..]) => dry_run(name, request, users, reply)?,
        (AclCommand::GenPass, _) => reply.bulk(random_password(Args::new(args).optional()?.unwrap_or(256))?),
        (AclCommand::GetUser, [name]) => match users.get(name) {
            Some(user) => user.describe(reply),
            None => reply.null(),
        },
        (AclCommand::List, _) => reply.bulks(users.iter().map(|user| user.line())),
        (AclCommand::Users, _) => reply.bulks(users.iter().map(|user| user.name().as_bytes())),
        (AclCommand::WhoAmI, _) => reply.bulk(login.user().name().as_bytes()),
        _ => describe::help(Command::Acl(AclCommand::Acl), reply),
    }
    Ok(())
}

fn dry_run(name: &[u8], request: &[&[u8]], users: &Users, reply: &mut Reply) -> Result<(), CommandError> {
    let user = users.get(name).ok_or_else(|| AclError::UnknownUser(Excerpt::new(name)))?;
    let spec = command::resolve(request).map_err(|error| match error {
        CommandError::Arity(_) => error,
        _ => AclError::UnknownCommand(Excerpt::new(request[0])).into(),
    })?;
    match user.check(spec, request) {
        Ok(()) if spec.is(Flags::INTERNAL) => {
            reply.bulk(format!("The '{}' command is the cluster's own", spec.name))
        }
        Ok(()) => reply.ok(),
        Err(denial) => reply.bulk(denial.in_full(user, spec, request)),
    }
    Ok(())
}

fn random_password(bits: i64) -> Result<String, AclError> {
    if !(1..=MAX_PASSWORD_BITS).contains(&bits) {
        return Err(AclError::PasswordBits(MAX_PASSWORD_BITS));
    }
    let mut bytes = vec![0; (bits as usize).div_ceil(8)];
    SystemRandom::new().fill(&mut bytes).or(Err(AclError::NoRandomness))?;
    Ok(hex::encode(bytes)[..(bits as usize).div_ceil(4)].into())
}
