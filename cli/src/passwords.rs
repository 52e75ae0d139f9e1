//! The passwords of a server and its workers.

use std::env;
use std::path::PathBuf;

use tine_server::{Passfile, Passwords};

use crate::failure::{Failure, Result};

fn given(name: &str) -> Result<Option<String>> {
    match env::var(name) {
        Err(env::VarError::NotPresent) => Ok(None),
        Ok(password) if !password.is_empty() && !password.contains(['\n', '\r']) => {
            Ok(Some(password))
        }
        _ => Err(Failure::usage(
            format!("${name} is not one line of text"),
            "set it to a password, or unset it",
        )),
    }
}

pub fn for_workers() -> Result<String> {
    given("TINE_PASSWORD")?.ok_or_else(|| {
        Failure::usage(
            "workers need a password",
            "set $TINE_PASSWORD to the same one for the server and each worker",
        )
    })
}

/// Random passwords are kept for each port, so that dashboards still log in after a restart.
pub fn for_clients(port: u16) -> Result<(Passwords, Passfile)> {
    let (owner, reader) = (given("TINE_PASSWORD")?, given("TINE_READER_PASSWORD")?);
    let state = env::var_os("XDG_STATE_HOME").map(PathBuf::from);
    let state = state.filter(|folder| folder.is_absolute());
    let state = state.or_else(|| Some(env::home_dir()?.join(".local/state")));
    let fallback = match state.filter(|_| owner.is_none() && port != 0) {
        Some(state) => match Passwords::kept_in(&state.join(format!("tine/{port}.pgpass")))? {
            kept if reader.is_none() => return Ok(kept),
            (kept, _) => kept,
        },
        None => Passwords::random(),
    };
    let passwords = Passwords {
        owner: owner.unwrap_or(fallback.owner),
        reader: reader.unwrap_or(fallback.reader),
    };
    let passfile = passwords.temporary_passfile()?;
    Ok((passwords, passfile))
}
