//! Where a standalone node's users come from: `user` lines, or an ACL file.

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use levee_common::acl::{Users, file};
use levee_engine::config::Config;
use tempfile::NamedTempFile;

#[derive(Debug, thiserror::Error)]
pub enum UsersError {
    #[error("cannot read the aclfile {}: {cause}", path.display())]
    Unreadable { path: PathBuf, cause: io::Error },
    #[error("{}:{mistake}", path.display())]
    InFile { path: PathBuf, mistake: file::Mistake },
    #[error("user directive number {0}: {1}")]
    InDirective(usize, String),
    #[error("users are given both by `user` directives and in an aclfile; keep one of the two")]
    Twice,
    #[error(
        "requirepass, user and aclfile are for a standalone node, as a cluster keeps its users in Raft; give the \
         first ones in cluster.toml, and change them with ACL SETUSER"
    )]
    InCluster,
}

/// Sets `config.access.users`.
pub(crate) fn find_users(config: &mut Config) -> Result<(), UsersError> {
    let (access, open) = (&mut config.access, Users::default());
    let definitions = std::mem::take(&mut access.definitions);
    let has_any = access.password.is_some() || access.file.is_some() || !definitions.is_empty();
    let users = match access.file.as_ref().map(|file| config.dir.join(file)) {
        _ if config.cluster_enabled && has_any => return Err(UsersError::InCluster),
        Some(_) if !definitions.is_empty() => return Err(UsersError::Twice),
        Some(path) => {
            let text = read(&path).map_err(|cause| UsersError::Unreadable { path: path.clone(), cause })?;
            file::parse(&text, access.channels, open.default_user())
                .map_err(|mistake| UsersError::InFile { path, mistake })?
        }
        None => Users::define(&definitions, access.channels, open.default_user())
            .map_err(|(index, error)| UsersError::InDirective(index + 1, file::describe(&error)))?,
    };
    access.users = users.requiring(access.password);
    Ok(())
}

pub(crate) fn read(path: &Path) -> io::Result<Vec<u8>> {
    let mut text = Vec::new();
    match File::open(path)?.take(file::MAX_LEN as u64 + 1).read_to_end(&mut text)? {
        ..=file::MAX_LEN => Ok(text),
        _ => Err(io::Error::other(format!("it is larger than {} MB", file::MAX_LEN >> 20))),
    }
}

/// The file is replaced whole or not at all, and only its owner can read the new one.
pub(crate) fn write(path: &Path, text: &[u8]) -> io::Result<()> {
    // A link is to stay one.
    let path = path.canonicalize().unwrap_or_else(|_| path.into());
    let folder = path.parent().ok_or(io::ErrorKind::IsADirectory)?;
    let mut file = NamedTempFile::new_in(folder)?;
    file.write_all(text)?;
    file.as_file().sync_all()?;
    file.persist(&path)?;
    File::open(folder)?.sync_all()
}
