import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from batchguard_schedulers.hostlist import expand, fold


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("", ""),
        ("wn01.example.org", "wn01.example.org"),
        ("wn[01-03,07],gpu1", "wn01 wn02 wn03 wn07 gpu1"),
        ("wn[9-11]", "wn9 wn10 wn11"),
        ("r[1-2]n[01-02]", "r1n01 r1n02 r2n01 r2n02"),
        ("n[1-2][3-4]", "n13 n14 n23 n24"),
        ("b,a,b,a[1,1]", "b a a1"),
    ],
)
def test_expand(text, names):
    assert expand(text) == tuple(names.split())


def test_a_range_may_outgrow_its_padding():
    names = expand("wn[01-128]")
    assert (len(names), names[0], names[-1]) == (128, "wn01", "wn128")


def test_the_longest_list():
    assert len(expand("n[1-100000]")) == 100_000


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("n[1-100000],x", "more than 100,000"),
        ("n[1-999999999999]", "more than 100,000"),
        ("a[1-9999]b[1-9999]c[1-9999]", "more than 100,000"),
        ("n[3-1]", "bad range"),
        ("n[1,,2]", "bad range"),
        ("n" * 300, "longer than"),
        *((text, "not a host list") for text in ["@all", "a!b", "n*", "n[1", "a,", "n[1-9/2]"]),
    ],
)
def test_refused(text, cause):
    with pytest.raises(ValueError, match=cause):
        expand(text)


def test_fold():
    assert fold(["wn04", "wn01", "wn02", "wn01"]) == "wn[01-02,04]"
    assert fold([]) == ""
    assert fold(["@all", "wn1", "a!b", "wn2"]) == "wn[1-2],@all,a!b"


@given(st.sets(st.from_regex(r"(wn|r[0-3]n)[0-9]{1,3}(\.org)?", fullmatch=True), max_size=30))
def test_a_folded_list_expands_to_the_same_names(names):
    assert set(expand(fold(names))) == names


@given(st.lists(st.text() | st.text("n019-.", max_size=200)))
def test_any_names_can_be_folded(names):
    assert bool(fold(names)) or not any(names)


def test_plain_names_do_not_import_clustershell():
    code = (
        "import sys; from batchguard_schedulers.hostlist import *;"
        "expand('a[1-2],b'); fold(['a']); sys.exit('ClusterShell' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
