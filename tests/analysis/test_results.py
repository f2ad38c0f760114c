from tests.support.json_page import PAGE, page_text


def test_the_page_of_json_results_is_current():
    assert PAGE.read_text(encoding="utf-8") == page_text(), "run `python -m tests.support.json_page`"
