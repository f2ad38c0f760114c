from urllib.parse import quote

from hypothesis import given
from hypothesis import strategies as st

from jttm.trainables.secrets import public_address, redacted, secrets_in


@given(st.text(min_size=1).map(lambda text: f"<{text}>"), st.sampled_from(["password", "sslpassword", "access_token"]))
def test_no_spelling_of_a_secret_survives(secret, name):
    encoded = quote(secret, safe="")
    for uri in (f"postgresql://me:{encoded}@host:5432/db", f"postgresql://host:5432/db?a=1&{name}={encoded}"):
        assert public_address(uri) == "postgresql://host:5432/db"
        assert encoded not in redacted(f"cannot reach '{uri}' now")
        assert redacted(f"{secret} {encoded}", secrets_in(uri)) == "*** ***"
