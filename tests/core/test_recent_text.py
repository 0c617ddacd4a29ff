from cuecard._core.recent_text import LONGEST_CHARS, kept_for_recent
from cuecard._core.secrets.masking import Masker


def test_a_short_text_is_read_once_until_others_push_it_out_or_something_is_erased():
    asked, long = [], "x" * (LONGEST_CHARS + 1)
    read = kept_for_recent(2)(asked.append)
    for text in ("a", "a", long, long, "b", "c", "a", "a"):
        read(text)
    assert asked == ["a", long, long, "b", "c", "a"]

    asked.clear()
    Masker().forget()
    read("a")
    assert asked == ["a"]
