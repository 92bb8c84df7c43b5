use std::process::Command;

use super::*;

fn value_of_x(text: &str) -> Result<String> {
    let variables = evaluate(&Document::new("t.eb".into(), text), &|_| None, &[], |_| {
        true
    })?;
    Ok(variables["x"].value.repr())
}

#[test]
fn programs_give_what_python_gives() {
    for program in [
        "x = '%s-%d%% %r %5s|%-5s|%03d' % ('a', 2, \"it's\", 'b', 'c', -7)",
        "x = '%(a)s %%(b)s' % {'a': [1, 'x', (None,), True]}",
        "x = '{} {k} {{}} {:>4}{:03d}'.format(1, 'b', 5, k=1.5) + '{1}{0}'.format('a', 'b')",
        "v = '1.2.3'\nx = f'{v!r} {v.split(\".\")[-1]:<3}|{{}}' 'tail'",
        "a = [1]\nx = a\na += (2,)\na.append(3)\na.insert(-1, 0)\na[0] = 9",
        "a = (1,)\nx = a\na += (2,)",
        "x = [a + b for a in 'ab' for b in ['1', '2'] if a != 'b' or b > '1']",
        "a = 0\nb = [a for a in range(3)]\nx = a, b, [*b, *'yz'], {**{1: 2}, 3: 4}",
        "x = {k.upper(): v for k, v in dict(zip('ab', range(9, 0, -4)), c=0).items()}",
        "s = 'abcdef'\nx = s[1:], s[:-2], s[::-1], s[4:1:-2], s[-99:99], s[-1], [1, 2, 3][5:]",
        "x = -7 // 2, -7 % 3, 7 % -3, 2 ** 5, 'ab' * 2, 2 * [0], 1 < 2 < 2, 'b' in 'abc', 3 not in (1,)",
        "x = 0 or '' or 'z', 1 and 0, not [], None is None, 'a' if {} else 'b'",
        "x = []\nfor i, (a, b) in enumerate(['12', '34']):\n  if i == 1:\n    x += [a]\n  elif i:\n    pass\n  else:\n    x.extend([int(b)])",
        "x = ' a b '.split(), 'a.b.c'.split('.', 1), 'a.b.c'.rsplit('.', 1), 'xxa'.lstrip('x'), 'aXa'.replace('a', '', 1)",
        "d = {'a': 1}\nd.update({'b': 2})\nd['c'] = d.get('z', 3)\nx = sorted(d.values())[::-1], len(d), chr(65), 'ab'.startswith(('x', 'a'))",
    ] {
        let python = Command::new("python3")
            .args(["-c", &format!("{program}\nprint(repr(x))")])
            .output()
            .unwrap();
        assert_eq!(
            value_of_x(program).unwrap(),
            String::from_utf8_lossy(&python.stdout).trim_end(),
            "{program}"
        );
    }
}

#[test]
fn code_and_excess_are_refused_at_their_line() {
    for (line, message) in [
        ("import sys".into(), "`sys` is outside"),
        ("def f(): pass".into(), "starts with `def`"),
        ("while True: pass".into(), "starts with `while`"),
        ("x = open('/etc/passwd')".into(), "call of `open`"),
        (
            "x = __import__('os').system('true')".into(),
            "call of `__import__`",
        ),
        ("x = ''.__class__".into(), "an attribute"),
        ("x = (lambda: 1)()".into(), "this call"),
        ("x = nmae".into(), "did you mean `name`"),
        ("x = 'a' + 1".into(), "a string and a number"),
        ("x = 1 // 0".into(), "no whole number"),
        (
            "x = '%(version)s %s' % name".into(),
            "no value for `version`",
        ),
        ("x = 'a' * 10 ** 12".into(), "limit of 2000000 steps"),
        ("x = '%999999999s' % 1".into(), "limit of 2000000 steps"),
        (
            "x = [0 for a in range(9999) for b in range(9999)]".into(),
            "limit of 2000000 steps",
        ),
        (
            "for a in range(99): name += name".into(),
            "limit of 2000000 steps",
        ),
        (
            "for a in range(99999): name = [name]".into(),
            "limit of 32 levels",
        ),
        ("x = []; x.append(x)".into(), "limit of 32 levels"),
        (
            format!("x = {}", "(".repeat(200_000)),
            "limit of 150 levels",
        ),
        (
            format!("x = {}1", "1+".repeat(200_000)),
            "limit of 150 levels",
        ),
        (
            format!("x = {}1", "lambda a,b:".repeat(50_000)),
            "limit of 150 levels",
        ),
        (
            format!("x = name{}", "[0]".repeat(200_000)),
            "limit of 150 levels",
        ),
    ] as [(String, &str); 21]
    {
        let error = value_of_x(&format!("name = 'a'\n{line}\n")).unwrap_err();
        assert!(
            format!("{} {:?}", error.message, error.help).contains(message),
            "{}",
            error.message
        );
        assert_eq!(error.location.unwrap().position().0, 2, "{}", error.message);
    }
}
