"""The Jinja engine against Python's Jinja2."""

import itertools
import json
import random

import pytest
from chat_support import (
    ANSWER,
    BOS,
    CLOCK_CALL,
    EOS,
    FOLLOW_UP,
    QUESTION,
    SEARCH_CALL,
    SYSTEM,
    TOOLS,
    WEATHER_CALL,
    call,
    function,
    jinja2_render,
    published_templates,
    result,
    say,
    thought,
)

ODD_TOOL = function(
    "odd",
    "Has unusual schemas.",
    {
        "items": {"type": "array", "description": "Of anything"},
        "type": {"type": ["string", "null"], "description": "Nullable", "nullable": True},
        "either": {"oneOf": [{"type": "string"}, {"type": "integer", "default": 3}], "description": "A union"},
        "rows": {"type": "array", "items": {"type": "object", "properties": {"n": {"maximum": 2**64 - 1}}}},
    },
    [],
)
STRING_CALL = call("abcDEF123", "get_weather", json.dumps({"city": "Bern"}))
CALLED = [QUESTION, say("assistant", "", tool_calls=[WEATHER_CALL]), result(WEATHER_CALL, '{"sky": "clear"}')]
CONVERSATIONS = [
    [QUESTION],
    [SYSTEM, QUESTION],
    [SYSTEM, QUESTION, ANSWER],
    [QUESTION, ANSWER, FOLLOW_UP],
    [say("developer", "Be kind."), QUESTION, ANSWER, SYSTEM, FOLLOW_UP],
    [say("system", " \n"), say("user", "\u3000 naïve 😀\r\n\\ <b>\t\x01 "), say("assistant", "\n\n"), FOLLOW_UP],
    [say("user", [{"type": "text", "text": "In "}, {"type": "text", "text": "parts"}])],
    [QUESTION, ANSWER | thought("\nLet me see.\n"), FOLLOW_UP, ANSWER | thought("Again.")],
    [QUESTION, say("assistant", "<think>\nHmm.\n</think>\n\nRain."), FOLLOW_UP],
    CALLED,
    [SYSTEM, *CALLED, ANSWER, FOLLOW_UP],
    [QUESTION, say("assistant", None, tool_calls=[STRING_CALL]), result(STRING_CALL, "Fog")],
    [QUESTION, say("assistant", "", tool_calls=[CLOCK_CALL], **thought("Ask.")), result(CLOCK_CALL, "Noon")],
    [QUESTION, {"role": "assistant", "tool_calls": [SEARCH_CALL]}],
    [
        QUESTION,
        say("assistant", "One moment.", tool_calls=[WEATHER_CALL, SEARCH_CALL]),
        result(WEATHER_CALL, "Clear"),
        result(SEARCH_CALL, "Nothing"),
    ],
]
TOOL_CHOICES = [{}, {"tools": None}, {"tools": TOOLS}, {"tools": [ODD_TOOL]}]
SETTINGS = [
    {"add_generation_prompt": True},
    {"add_generation_prompt": False, "enable_thinking": True, "thinking": True, "reasoning_effort": "high"},
    {
        "add_generation_prompt": True,
        "enable_thinking": False,
        "documents": [{"doc_id": 1, "title": "Sky", "text": "Blue."}],
        "functions": "[]",
        "datetime": "noon",
    },
]


def assert_renders_as_jinja2(driver, source, variables):
    """Returns whether the template gave any text, as the two must also fail alike."""
    answer = driver.render(source, variables)
    expected = jinja2_render(source, variables)
    if answer.get("text") != expected and "strftime_now" in source:  # The clock may have ticked.
        answer, expected = driver.render(source, variables), jinja2_render(source, variables)
    assert answer.get("text") == expected, (source[:300], variables, answer.get("error"))
    return expected is not None


@pytest.mark.parametrize("path", published_templates())
def test_published_template_renders_byte_for_byte(chat_driver, path):
    source = path.read_text(encoding="utf-8")
    rendered = 0
    for messages, tools, settings in itertools.product(CONVERSATIONS, TOOL_CHOICES, SETTINGS):
        variables = {"messages": messages, "bos_token": BOS, "eos_token": EOS} | tools | settings
        rendered += assert_renders_as_jinja2(chat_driver, source, variables)
    assert rendered >= 10


VARIABLES = {
    "s": " Héllo, wörld ß ΟΔΟΣ o'neil-x\n",
    "n": [3, 1, 2],
    "d": {"b": 1, "A": [None, True, 2.5], "items": "é\"'\\\x7f\u200b😀"},
    "rows": [{"k": "b", "v": 1}, {"k": "a", "v": 0}, {"k": "B", "v": 2, "w": {"x": 1}}],
    "big": 2**70,
}
EXPRESSIONS = r"""
1 + 2 * 3 ~ 4 if false else (7 // -2, 7 % -2, -7 % 2, 7 / 2, 2 ** 3 ** 2, -2 ** 2, 2 ** -1, 7.5 // 2, -7.5 % 2)
1e16, 1e15, 1e-5, 0.0001, 1.0, -0.0, 1_000, 0x1F, 0b11, 0o17, 0.1 + 0.2, big + 1, true + 1
1 < 2 < 2, 1 == 1.0 == true, [1, 2] < [1, 3], (1,) == [1], 'a' not in 'abc', 'b' in d, 2 in n, 1 in nothing
0 or '' or none, 1 and [], not 1 == 2, nothing is not defined, 'x' if false
'a' 'b' "\n\t\x41\u00e9\101\'", [1] * 2 + [2], 'ab' * 2, 2 * (1,), ()
s[1], s[-2], s[2:5], s[::-1], s[-3:], s[9:2:-2], s[99], n[::-1], n[1:], n[:-5], n[5], n.0, rows.2.w.x
d, d.b, d['items'], d.items(), d.keys() | last, d.values(), d.keys()[0], d.get('z'), d.get('z', 1), d.z
{}['items'] is defined, d.pop is defined, none.x is defined, {1: 'a'}[1.0], {(1, 2): 'b'}[1, 2]
dict(a=1), dict([(1, 2)])
d | tojson, d | tojson(indent=2), d | tojson(ensure_ascii=true, sort_keys=true), {1: [], none: {}} | tojson(indent=0)
n | tojson(separators=(',', ':')), '\x00\b\f' | tojson, big | tojson
s.strip(), s.lstrip(' Hé'), s.rstrip('\nx'), s | trim, s | trim(' \n'), nothing | trim, none | trim
s.split(), s.split(None, 1), s.rsplit(None, 2), s.split('l'), s.rsplit('l', 1), ''.split(','), 'a,'.split(',')
'a\r\nb\n\nc\u2028'.splitlines(), 'a\nb'.splitlines(true), s.partition('l'), s.rpartition('l'), s.rpartition('?')
s.upper(), s.lower(), s.title(), s | title, s.strip().capitalize(), 'İǆﬁ'.upper(), 'İ'.lower(), 'ǆ ß'.title()
s.startswith((' H', 'x')), s.endswith('x'), s.startswith('é', 2), s.removeprefix(' H'), s.removesuffix('?')
s.find('w'), s.rfind('l'), s.find('l', 5), s.find('?'), s.index('ö'), s.count('l'), s.count(''), n.index(2), n.count(1)
s.replace('l', 'LL'), s.replace('l', '', 2), 'é1'.replace('', '-'), 12 | replace(1, 3), '-'.join(['a', 'b'])
'12'.isdigit(), ''.isdigit(), 'é'.isalpha(), 'a1'.isalnum(), ' '.isspace(), 'a1'.islower(), 'A' is upper
'é'.center(4, '*'), 'ab'.center(5), 'é'.ljust(3), 'é'.rjust(3), '-7'.zfill(4), 'a' | center(4)
'%s %5d|%-4s|%05.1f %r %% %x %+d %.2s' % ('é', 3, 'a', 2.25, 'b', 255, 1, 'abc'), '%(b)s' % d, '%s' % n
'%s-%s' | format(1, 2), '{} {{}} {k!r:>6} {:.2f} {:03d} {:*^5}'.format('a', 1.005, 7, 'é', k='v'), '{1}{0}'.format(1, 2)
s | length, d | count, nothing | length, s | wordcount, s | truncate(12, leeway=0), s | truncate(9, true, '', 0)
'a\n\nb\n' | indent, 'a\n\nb' | indent(2, true, true), 'a\nb' | indent('> '), '' | indent(first=true)
nothing | default('x'), none | default('x'), '' | d('x', true), nothing | default(none), nothing | default
n | sort, n | sort(reverse=true), rows | sort(attribute='k'), rows | sort(true, true, 'k'), d | dictsort
{'a': 2, 'b': 1} | dictsort(by='value'), ['a', 'A', 'b'] | unique | list, n | min, rows | max(attribute='v'), [] | max
n | sum, rows | sum('v', 10), n | first, s | last, d | first, [] | last, n | reverse | list, s | reverse
n | join, n | join(', '), rows | join('/', 'k'), n | batch(2) | list, n | batch(2, 0) | list, d | items | list
rows | map(attribute='w.x', default=0) | list, n | map('string') | list, ['a b'] | map('replace', ' ', '') | first
rows | selectattr('v') | list, rows | rejectattr('k', 'in', 'ab') | list
n | select('>', 1) | list, n | reject('odd') | list
none | selectattr('a') | list, 1 if [] | select else 0, n | select is sequence, d | attr('b') is defined
'42' | int, ' -4.7 ' | int, 'x' | int, 'x' | int(5), 'ff' | int(base=16), 2.9 | int, none | int
'1e3' | float, 'x' | float
2.5 | round, 2.675 | round(2), 25 | round(-1), 3 | round, 2.1 | round(0, 'ceil'), -3 | abs, -2.5 | abs
('<' | safe + '<&"' + "'") | string, '<' + '>' | safe, '<' | safe ~ '<', '<' | e | e, '<' | e | forceescape
s is sequence, d is iterable, 1 is iterable, true is number, true is integer, 1.0 is float, d is mapping, 0 is false
6 is divisibleby 3, 3 is even, 1 is sameas true, none is sameas none, n is sameas n, range is callable, 1 is in n
range(3) | list, range(5, 0, -2) | list, range(1, 1) | length, range(*[1, 3]) | list, dict(**{'a': 1}), 'trim' is filter
strftime_now('%Y') | length, [nothing], '}}' ~ {'a': {'b': 1}}
""".strip().splitlines()
STATEMENTS = [
    "{% for i in n %}{{ loop.index }}{{ loop.revindex0 }}{{ loop.first }}{{ loop.previtem }}{{ loop.nextitem }}"
    "{{ loop.cycle('a', 'b') }}{{ loop.changed(i > 2) }}{% endfor %}",
    "{% for i in n if i > 1 %}{{ loop.length }}{{ loop.last }}{% else %}x{% endfor %}",
    "{% for i in [] %}{% else %}y{% endfor %}",
    "{% for i in n %}{% if i == 1 %}{% continue %}{% elif i == 2 %}{% break %}{% endif %}{{ i }}{% endfor %}",
    "{% for i in n %}{% break %}{% else %}else{% endfor %}",
    "{% for k, (a, b) in [(1, 'xy')] %}{{ k }}{{ b }}{% endfor %}{% set a, b = 1, 2 %}{{ b }}",
    "{% for i in [[1, [2]], 3] recursive %}{{ loop.depth }}{{ loop(i) if i is iterable else i }}{% endfor %}",
    "{% for k, group in rows | groupby('k') %}{{ k }}{{ group | length }}{% endfor %}",
    "{% set x = 0 %}{% for i in n %}{{ x }}{% set x = i %}{{ x }}{% endfor %}{{ x }}{{ i }}",
    "{% set ns = namespace({'a': 0}, b=1) %}{% for i in n %}{% set ns.a = ns.a + i %}{% endfor %}"
    "{{ ns.a }}{{ ns['b'] }}",
    "{% set g = n | select %}{{ g | first }}{{ g | list }}{{ g | list }}",
    "{% set x | upper %}a{{ 1 }}{% set y = 1 %}{% endset %}{{ x }}{{ y }}{% filter trim | upper %} b {% endfilter %}",
    "{% with a = 1, n = n[0] %}{{ a }}{{ n }}{% endwith %}{{ a }}{% if 1 %}{% set z = 1 %}{% endif %}{{ z }}",
    "{% macro m(a, b=a ~ '!', c=none) %}{{ a }}{{ b }}{{ c }}{{ late }}{{ i }}{% endmacro %}{% set late = 1 %}"
    "{% for i in n %}{{ m(i) }}{% endfor %}{{ m(c=2) }}",
    "{% macro f(k) %}{{ k }}{{ f(k - 1) if k }}{% endmacro %}{{ f(40) | length }}",
    "{% macro m() %}{{ varargs }}{{ kwargs }}{% endmacro %}{{ m(1, a=2) }}",
    "{% macro m(t) %}<{{ caller(t) }}>{% endmacro %}{% call(x) m(1) %}{{ x }}{{ n }}{% endcall %}",
    "{% set l = [] %}{% set ns = namespace(d={}) %}{% for i in n %}{{ l.append(i) }}{{ ns.d.update({i: 1}) }}"
    "{% endfor %}{{ l.pop(0) }}{{ l.extend('ab') }}{{ l }}{{ ns.d }}",
    "a\n  {% raw %}\n {{ x }} {% if %}\n  {% endraw %}\nb {%- raw -%} c {%- endraw -%} d",
    "a\r\n{% if 1 %}\r\nb\rc{{ 'x\r\ny' }}{% endif %}\n\n",
    "{% generation %}\n{% set x = 1 %}{{ x }}\n{% endgeneration %}{{ x }}",
    "{% if 0 %}{{ 1 | unknown }}{% endif %}{ { {#}#} } }} %}",
]
MISTAKES = [
    *(f"{{{{ {text} }}}}" for text in ["nothing.a", "nothing + 1", "'a' + 1", "1 / 0", "1 < 'a'", "none | length"]),
    *(f"{{{{ {text} }}}}" for text in ["1 | unknown", "nothing | tojson", "n | select | length", "1 +", "(1", "'a"]),
    *(f"{{{{ {text} }}}}" for text in ["s.split('')", "n[::0]", "s()", "1 in s", "'%d' % 'a'", "range(100001)"]),
    *(f"{{% {text} %}}" for text in ["if 1", "endif", "break", "set d.a = 1", "set a, b = n", "include 'x'"]),
    "{% for i in none %}{% endfor %}",
    "{% macro m() %}{% endmacro %}{{ m(1) }}",
    "{% macro m() %}{% endmacro %}{{ m(a=1) }}",
    "{# open",
    "{% raw %} open",
]


@pytest.mark.parametrize("source", [f"{{{{ {text} }}}}" for text in EXPRESSIONS] + STATEMENTS)
def test_language_feature(chat_driver, source):
    assert assert_renders_as_jinja2(chat_driver, source, VARIABLES)


@pytest.mark.parametrize("source", MISTAKES)
def test_mistake_is_reported_with_its_line(chat_driver, source):
    assert jinja2_render(source, VARIABLES) is None
    assert chat_driver.render("\n\n" + source, VARIABLES)["error"].startswith("line 3 of the template: ")


def test_white_space_control(chat_driver):
    choose = random.Random(1).choice
    for _ in range(500):
        source = ""
        for _ in range(4):
            source += "".join(choose(["", " ", "\t", "\n", "\n", "x", "\u00a0"]) for _ in range(3))
            left, right = choose(["", "", "-", "+"]), choose(["", "", "-", "+"])
            source += choose(
                [f"{{%{left} set a = 1 {right}%}}", f"{{#{left} c {right}#}}", f"{{{{{left} 1 {right.strip('+')}}}}}"]
            )
        assert assert_renders_as_jinja2(chat_driver, source + choose(["", "\n", " \n\n"]), {})


def test_slices(chat_driver):
    bounds = ["", "-9", "-2", "0", "1", "9"]
    for start, stop, step in itertools.product(bounds, bounds, ["", "-9", "-2", "-1", "2"]):
        assert assert_renders_as_jinja2(chat_driver, f"{{{{ 'aébç😀'[{start}:{stop}:{step}] }}}}", {})
