"""Where the pages are, and what a request's headers tell of the browser that sent it."""

Headers = dict[bytes, bytes]

PAGES = "/workbench"
FILES, SIGN_IN, SIGN_OUT, UPLOAD = f"{PAGES}/static", f"{PAGES}/sign-in", f"{PAGES}/sign-out", f"{PAGES}/datasets"
COOKIE = "imputo_sign_in"


def wants_page(headers: Headers) -> bool:
    """Browsers name XHTML when they open an address. Java's client lists HTML among others, and is none."""
    accept = headers.get(b"accept", b"")
    return accept == b"text/html" or b"application/xhtml+xml" in accept


def from_own_page(headers: Headers) -> bool:
    """Over plain HTTP, a browser sends Sec-Fetch-Site only to loopback. It sends Origin with every POST."""
    if site := headers.get(b"sec-fetch-site"):
        return site == b"same-origin"
    return b"origin" in headers and headers[b"origin"].partition(b"://")[2] == headers.get(b"host")
