//! `ACL`.

use std::path::PathBuf;

use levee_common::acl::{self, Change, Definition, LogRequest, file};
use levee_common::command::{AclCommand, AclError};
use levee_common::resp::Reply;

use super::Outcome;
use crate::Engine;
use crate::context::{Call, Context};

pub fn run(command: AclCommand, cx: &mut Context<'_>, call: Call<'_>, reply: &mut Reply) -> Outcome {
    let (words, engine) = (call.spec.args(call.request).rest(), &mut *cx.engine);
    let channels = engine.config.access.channels;
    match command {
        AclCommand::DelUser => cx.change_users(Change::delete(words)?, reply)?,
        AclCommand::SetUser => cx.change_users(Change::Set(Definition::parse(words)?, channels), reply)?,
        AclCommand::Load => {
            let path = acl_file(engine)?;
            let refuse = |why: String| AclError::NotLoaded(format!("{}:{why}", path.display()).into());
            let text = cx.host.read_acl_file(&path).map_err(|cause| refuse(format!(" {cause}")))?;
            let users = file::parse(&text, channels, engine.access.users()?.default_user());
            engine.replace_users(users.map_err(|mistake| refuse(mistake.to_string()))?, Some(cx.client));
            reply.ok();
        }
        AclCommand::Log => {
            engine.access.log.answer(LogRequest::parse(call.request)?, engine.store.present().0, reply)
        }
        AclCommand::Save => {
            let saved = cx.host.write_acl_file(&acl_file(engine)?, &file::write(engine.access.users()?));
            saved.map_err(|cause| AclError::NotSaved(cause.to_string().into()))?;
            reply.ok();
        }
        _ => acl::answer(
            command,
            call.request,
            engine.access.users()?,
            &engine.clients[cx.client].login,
            reply,
        )?,
    }
    Ok(())
}

fn acl_file(engine: &Engine) -> Result<PathBuf, AclError> {
    match &engine.config.access.file {
        Some(file) => Ok(engine.config.dir.join(file)),
        None if engine.cluster.is_some() => Err(AclError::NoFileInCluster),
        None => Err(AclError::NoFile),
    }
}
