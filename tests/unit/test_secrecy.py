import pytest

from kedro_steelcap.secrecy import in_credentials, is_secret, masked

SECRET = """pin PIN db.pin pin2 card-pin userPin userPINCode PINs pincode password
dbpassword DB_PASSWORD passWord db_pass pwd passcode secrets.level.x clientSecret token
token.id accessToken api_tokens api-key APIKey apikey otp cvv credentials.id"""
PLAIN = """max_tokens maxTokens spin mapping pinned shipping pin_memory pad_token_id
tokenizer.size passes passengers bypass key sort_key secretary author api.keyword"""


@pytest.mark.parametrize(("keys", "expected"), [(SECRET, True), (PLAIN, False)])
def test_a_key_says_whether_it_is_a_secret(keys, expected):
    assert [key for key in keys.split() if is_secret(key) != expected] == []


def test_credentials_are_masked_but_not_their_addresses():
    secrets = in_credentials(
        {
            "s3": {"key": "AKIA1", "client_kwargs": {"region_name": "eu-west-1"}},
            "db": {"con": "postgresql://me:p%40ss@host/db"},
        }
    )
    shown = masked({"text": ["AKIA1 in eu-west-1", "p@ss", 1]}, secrets)
    assert shown == {"text": ["*** in eu-west-1", "***", 1]}


def test_a_password_in_a_url_is_masked_only_there():
    assert masked("a db://me:a@host", ()) == "a db://me:***@host"
