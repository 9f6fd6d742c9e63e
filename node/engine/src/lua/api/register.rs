//! `redis.register_function`.

use levee_common::command::ScriptingError;

use super::refuse;
use crate::lua::libraries::{Function, is_valid_name};
use crate::lua::run::Task;
use crate::lua::{Kind, Position, Program, Raise, Returned, Run, ScriptFlags, Stack, Value, codecs};

#[derive(Default)]
struct Request {
    name: Option<Box<[u8]>>,
    description: Option<Box<[u8]>>,
    flags: ScriptFlags,
    /// The key under which a table of named arguments holds the callback.
    callback_key: Option<Box<[u8]>>,
}

/// The text of an error reply, without its code.
type Complaint = &'static str;

pub fn register_function(stack: &mut Stack<'_>, run: &mut Run<'_>) -> Returned {
    let Task::Prepare { registered: Some(registered), .. } = &mut run.task else {
        return Err(refuse(
            stack,
            run,
            "ERR redis.register_function can only be called on FUNCTION LOAD command",
        ));
    };
    let complaint = match read_request(stack)? {
        Ok(Request { name: Some(name), .. }) if !is_valid_name(&name) => ScriptingError::Name.to_string(),
        Ok(Request { name: Some(name), .. })
            if registered.iter().any(|old| old.name.eq_ignore_ascii_case(&name)) =>
        {
            "ERR Function already exists in the library".into()
        }
        Ok(Request { name: Some(name), description, flags, .. }) => {
            let program = Program { kind: Kind::Function, flags, code: stack.anchor()? };
            registered.push(Function { name, description, program });
            return Ok(0);
        }
        Ok(_) => "ERR redis.register_function must get a function name argument".into(),
        Err(complaint) => format!("ERR {complaint}"),
    };
    Err(refuse(stack, run, complaint))
}

/// Leaves the callback of a request that has a name at the top of the stack.
fn read_request(stack: &mut Stack<'_>) -> Result<Result<Request, Complaint>, Raise> {
    Ok(match (stack.arguments(), text(stack.argument(1)), stack.argument(2)) {
        (1, ..) if stack.argument(1) == Value::Table => return read_named_arguments(stack),
        (1, ..) => {
            Err("calling redis.register_function with a single argument is only applicable to Lua table \
                        (representing named arguments).")
        }
        (2, None, _) => Err("first argument to redis.register_function must be a string"),
        (2, name, Value::Function) => {
            stack.push_copy(2).map(|_| Ok(Request { name, ..Request::default() }))?
        }
        (2, ..) => Err("second argument to redis.register_function must be a function"),
        _ => Err("wrong number of arguments to redis.register_function"),
    })
}

fn read_named_arguments(stack: &mut Stack<'_>) -> Result<Result<Request, Complaint>, Raise> {
    let (mut request, mut complaint) = (Request::default(), None);
    stack.for_each(1, |stack, key| {
        let value = stack.get(key + 1);
        let Some(name) = text(stack.get(key)) else {
            complaint = Some("named argument key given to redis.register_function is not a string");
            return Ok(false);
        };
        let (is_valid, objection) = match &name.to_ascii_lowercase()[..] {
            b"function_name" => {
                request.name = text(value);
                (
                    request.name.is_some(),
                    "function_name argument given to redis.register_function must be a string",
                )
            }
            b"description" => {
                request.description = text(value);
                let objection = "description argument given to redis.register_function must be a string";
                (request.description.is_some(), objection)
            }
            b"callback" => {
                request.callback_key = Some(name);
                (
                    value == Value::Function,
                    "callback argument given to redis.register_function must be a function",
                )
            }
            b"flags" if value == Value::Table => {
                (read_flags(stack, key + 1, &mut request.flags)?, "unknown flag given")
            }
            b"flags" => (
                false,
                "flags argument to redis.register_function must be a table representing function flags",
            ),
            _ => (false, "unknown argument given to redis.register_function"),
        };
        complaint = (!is_valid).then_some(objection);
        Ok(is_valid)
    })?;
    if let Some(key) = &request.callback_key {
        stack.push_string(key)?;
        stack.look_up(1);
    } else if request.name.is_some() {
        complaint.get_or_insert("redis.register_function must get a callback argument");
    }
    Ok(complaint.map_or(Ok(request), Err))
}

/// Returns whether all the flags are known.
fn read_flags(stack: &mut Stack<'_>, list: Position, flags: &mut ScriptFlags) -> Result<bool, Raise> {
    for index in 1.. {
        let element = stack.push_element(list, index)?;
        let flag = match stack.get(element) {
            Value::Nil => break,
            Value::String(name) => ScriptFlags::named(&name.to_ascii_lowercase()),
            _ => None,
        };
        let Some(flag) = flag else { return Ok(false) };
        *flags |= flag;
        stack.truncate(element - 1);
    }
    Ok(true)
}

fn text(value: Value<'_>) -> Option<Box<[u8]>> {
    let mut text = Vec::new();
    match value {
        Value::String(bytes) => text.extend_from_slice(bytes),
        Value::Number(number) => codecs::put_lua_number(&mut text, number),
        _ => return None,
    }
    Some(text.into())
}
