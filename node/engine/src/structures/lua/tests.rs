use std::collections::BTreeMap;

use super::*;

/// A run is the number of times that Lua may still go on.
struct Budget;

impl Embedder for Budget {
    type Run<'r> = usize;

    fn may_continue(left: &mut usize) -> bool {
        *left = left.saturating_sub(1);
        *left > 0
    }
}

/// Runs `source` with `native` as its argument, and describes its first result or its error.
fn run(machine: &mut Machine<Budget>, source: &str, native: Native<Budget>) -> Result<String, String> {
    machine.with_stack(|stack| {
        let left = &mut 10_000;
        let outcome = stack.compile(left, source.as_bytes(), c"=test").and_then(|function| {
            stack.push_native(native)?;
            stack.call(left, function, None)
        });
        let text = match stack.get(1) {
            Value::String(text) => text.escape_ascii().to_string(),
            other => format!("{other:?}"),
        };
        outcome.map(|()| text.clone()).map_err(|_| text)
    })
}

#[test]
fn the_stack_and_a_table_follow_a_plain_model() {
    let text_at = |stack: &Stack<'_, Budget>, at| match stack.get(at) {
        Value::String(text) => text.to_vec(),
        other => panic!("{other:?} at {at}"),
    };
    for seed in 0..20 {
        let (mut random, mut machine) = (fastrand::Rng::with_seed(seed), Machine::<Budget>::new());
        let (mut values, mut fields, mut anchors) = (Vec::<Vec<u8>>::new(), BTreeMap::new(), Vec::new());
        machine.with_stack(|stack| {
            let table = stack.push_table(0, 0).unwrap();
            for _ in 0..2000 {
                let chosen = random.usize(..values.len().max(1));
                match random.u8(..10) {
                    0 if values.len() > 1 => {
                        stack.set(table).unwrap();
                        let value = values.pop().unwrap();
                        fields.insert(values.pop().unwrap(), value);
                    }
                    1 if chosen + 1 < values.len() => {
                        stack.replace(table + 1 + chosen);
                        values.swap_remove(chosen);
                    }
                    2 if !values.is_empty() => anchors.push((stack.anchor().unwrap(), values.pop().unwrap())),
                    3 if let Some((anchor, value)) = anchors.pop() => {
                        stack.push_anchored(anchor).unwrap();
                        stack.release(anchor);
                        values.push(value);
                    }
                    4 if !values.is_empty() => {
                        stack.push_copy(table + 1 + chosen).unwrap();
                        let expected =
                            fields.get(&values[chosen]).map_or(Value::Nil, |value| Value::String(value));
                        assert_eq!(stack.look_up(table), expected, "seed {seed}");
                        stack.truncate(stack.top() - 1);
                    }
                    _ => {
                        values.push(vec![random.u8(..4); random.usize(..300)]);
                        stack.push_string(values.last().unwrap()).unwrap();
                    }
                }
            }
            let mut found = BTreeMap::new();
            let visited = stack.for_each(table, |stack, key| {
                Ok(found.insert(text_at(stack, key), text_at(stack, key + 1)).is_none())
            });
            assert!(visited.unwrap() && found == fields, "seed {seed}");
            assert!((table + 1..=stack.top()).map(|at| text_at(stack, at)).eq(values), "seed {seed}");
        });
    }
}

#[test]
fn a_native_error_drops_what_its_frame_owns() {
    thread_local!(static OWNED: Rc<()> = Rc::default());
    let fail: Native<Budget> = |_, _| {
        let _owned = OWNED.with(Rc::clone);
        Err(Raise::argument(1, "no"))
    };
    let outcome = run(&mut Machine::new(), "local f = ... f()", fail);
    assert_eq!(outcome, Err("test:1: bad argument #1 to \\'f\\' (no)".into()));
    assert_eq!(OWNED.with(Rc::strong_count), 1);
}

#[test]
fn limits_are_errors_that_leave_the_machine_whole() {
    let mut machine = Machine::new();
    machine.set_memory_limit(4 << 20);
    let cases: [(&str, Native<Budget>, &str); 6] = [
        ("local s = 'x' while true do s = s .. s end", |_, _| Ok(0), "not enough memory"),
        ("(...)()", |stack, _| stack.push_string(vec![0; 5 << 20]), "test:1: not enough memory"),
        ("(...)()", |stack, _| stack.push_table(usize::MAX, 0), "test:1: not enough memory"),
        (
            "(...)()",
            |stack, _| loop {
                stack.push_nil()?;
            },
            "test:1: stack overflow",
        ),
        (
            "local f = ... local function g() f(g) end g()",
            |stack, left| stack.push_copy(1).and_then(|at| stack.call(left, at, None)).map(|()| 0),
            "C stack overflow",
        ),
        ("while true do end", |_, _| Ok(0), "Nil"),
    ];
    for (source, native, error) in cases {
        assert_eq!(run(&mut machine, source, native), Err(error.into()), "{source}");
        machine.collect_garbage();
        assert!(machine.memory_used() < 1 << 20, "{source}");
        assert_eq!(run(&mut machine, "return 'whole'", native), Ok("whole".into()));
    }
}

#[test]
fn an_argument_outlives_collections_and_a_moving_stack() {
    let echo: Native<Budget> = |stack, left| {
        let Value::String(text) = stack.argument(1) else { panic!("no string") };
        stack.reserve(5000)?;
        let churn = stack.push_copy(2)?;
        stack.call(left, churn, None)?;
        stack.push_string([text, b"!"].concat()).map(|_| 1)
    };
    let source = "return (...)(('ab'):rep(2), function() collectgarbage() local _ = ('cd'):rep(2) end)";
    assert_eq!(run(&mut Machine::new(), source, echo), Ok("abab!".into()));
}

#[test]
fn bytecode_is_never_loaded() {
    let load: Native<Budget> = |stack, left| {
        let bytecode = stack.argument_as_string(1).unwrap();
        stack.compile(left, bytecode, c"=inner").map(|_| 1)
    };
    let error = run(&mut Machine::new(), "return (...)(string.dump(function() end))", load).unwrap_err();
    assert!(error.starts_with("inner:1: unexpected symbol"), "{error}");
}

#[test]
#[should_panic(expected = "a table changed during iteration")]
fn a_table_cannot_change_under_iteration() {
    Machine::<Budget>::new().with_stack(|stack| {
        let globals = stack.push_globals().unwrap();
        let _ = stack.for_each(globals, |stack, _| stack.set_element(globals, 1).map(|()| true));
    });
}

#[test]
#[should_panic(expected = "too few values")]
fn an_iteration_cannot_lose_its_key() {
    Machine::<Budget>::new().with_stack(|stack| {
        let globals = stack.push_globals().unwrap();
        let _ = stack.for_each(globals, |stack, key| {
            stack.truncate(key - 1);
            Ok(true)
        });
    });
}
