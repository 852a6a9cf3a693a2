"""Reads the parts of a page from its HTML."""

import re
from html import unescape


def sections(html):
    return re.findall(r'<section id="(?!summary)(\w+)"', html)


def words(html, section):
    """The text of one section, with single spaces."""
    (inside,) = re.findall(rf'<section id="{section}".*?>(.*?)</section>', html, re.DOTALL)
    return " ".join(unescape(re.sub(r"<.*?>", "", inside.replace("><", "> <"))).split())


def figures(html):
    return re.findall(r"</span><b>(.*?)</b><small>", html)


def ranked(html):
    return re.findall(r'scope="row">(.*?)<', html)
