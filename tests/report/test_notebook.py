from glandfit.report.notebook import notebook_html


def test_users_text_stays_text():
    text = '<script>"x"</script>'
    html = notebook_html(text, {text: text}, reasons=[text], rows=[{text: text}], picture=b"png")
    assert "<script>" not in html and html.count("&lt;script&gt;&quot;x") == 7


def test_a_long_table_is_cut_and_says_so():
    html = notebook_html("Cohort", {"Left out": None}, rows=[{"dice": 1 / 3}] * 500)
    assert html.count("<td>0.3333</td>") == 20 and "500 rows" in html and "Left out" not in html
