//! Logging in, and the checks of a client's requests.

use levee_common::acl::{Credentials, Denial, Incident, Login, Reason, Setting};
use levee_common::command::{
    AclError, ClusterCommand, Command, CommandError, ConnectionCommand, ConnectionError, Flags, Spec,
};

use crate::client::Mode;
use crate::context::{Call, Context};
use crate::{Engine, commands};

impl Engine {
    /// The answer of a member that does not know the users.
    pub(crate) fn unready(&self) -> CommandError {
        if self.gate.is_loading { CommandError::Loading } else { CommandError::ClusterDown }
    }

    pub(crate) fn note_incident(&mut self, incident: Incident<'_>) {
        self.stats.denials[incident.reason as usize] += 1;
        self.access.log.add(incident, self.store.present().0, self.config.access.log_len);
    }
}

impl Context<'_> {
    /// `command` is the first word of the request. A failure changes nothing.
    pub fn log_in(&mut self, credentials: Credentials<'_>, command: &[u8]) -> Result<(), CommandError> {
        let (users, secret) = (self.engine.users(), self.engine.config.access.secret.as_ref());
        if users.is_none() && !credentials.are_the_clusters() {
            return Err(self.engine.unready());
        }
        let Some(login) = Login::with(credentials, users, secret) else {
            let setting = Setting::of_request(self.client().mode.contains(Mode::QUEUING));
            self.note(Reason::Auth, setting, command, credentials.user);
            return Err(ConnectionError::WrongPassword.into());
        };
        login.check_origin(self.client().profile.origin)?;
        self.client().log_in(login);
        Ok(())
    }

    /// Why a request that the client has sent is not for it to send.
    #[inline]
    pub fn access_refusal(&mut self, call: Call<'_>) -> Option<CommandError> {
        let is_checked = self.client().mode.intersects(Mode::ANONYMOUS | Mode::RESTRICTED);
        (is_checked || call.spec.is(Flags::INTERNAL)).then(|| self.check_request(call).err())?
    }

    #[inline(never)]
    fn check_request(&mut self, call: Call<'_>) -> Result<(), CommandError> {
        let mode = self.client().mode;
        match call.spec.command {
            _ if call.spec.is(Flags::NO_AUTH) => return Ok(()),
            _ if !mode.contains(Mode::ANONYMOUS) => {}
            _ if self.engine.users().is_some() => {
                let client = self.client();
                client.login.check_origin(client.profile.origin)?;
                return Err(AclError::Anonymous.into());
            }
            // They say only that the member is there, and not ready.
            Command::Connection(ConnectionCommand::Ping) | Command::Cluster(ClusterCommand::Info) => {
                return Ok(());
            }
            _ => return Err(self.engine.unready()),
        }
        self.check_internal(call.spec)?;
        match self.client().login.check(call.spec, call.request) {
            Ok(()) => Ok(()),
            Err(_) if self.engine.users().is_none() => Err(self.engine.unready()),
            Err(denial) => {
                self.client().last_command = Some(call.spec);
                self.note_denial(denial, Setting::of_request(mode.contains(Mode::QUEUING)), call);
                Err(denial.error(self.client().login.user(), call.spec).into())
            }
        }
    }

    /// The handlers of internal commands ask too, so that the short path need not.
    pub fn check_internal(&mut self, spec: &'static Spec) -> Result<(), CommandError> {
        let is_barred = spec.is(Flags::INTERNAL) && !self.client().login.is_cluster();
        if is_barred { Err(AclError::Internal(spec.name).into()) } else { Ok(()) }
    }

    /// Checks a command that was allowed when it was queued.
    #[inline]
    pub fn check_queued(&mut self, call: Call<'_>) -> Result<(), CommandError> {
        if !self.client().mode.contains(Mode::RESTRICTED) {
            return Ok(());
        }
        self.client().login.check(call.spec, call.request).map_err(|denial| {
            self.note_denial(denial, Setting::Transaction, call);
            denial.error_at_exec().into()
        })
    }

    #[inline]
    pub fn check_in_script(&mut self, call: Call<'_>) -> Result<(), CommandError> {
        if !self.client().mode.contains(Mode::RESTRICTED) {
            return Ok(());
        }
        self.client().login.user().check(call.spec, call.request).map_err(|denial| {
            self.note_denial(denial, Setting::Script, call);
            denial.error_in_script(self.client().login.user(), call.spec).into()
        })
    }

    #[cold]
    fn note_denial(&mut self, denial: Denial, setting: Setting, call: Call<'_>) {
        let user = self.client().login.user().clone();
        self.note(denial.reason, setting, denial.object(call.spec, call.request), user.name().as_bytes());
    }

    fn note(&mut self, reason: Reason, setting: Setting, object: &[u8], user: &[u8]) {
        let client = commands::describe_client(self);
        self.engine.note_incident(Incident { reason, setting, object, user, client: client.as_bytes() });
    }
}
