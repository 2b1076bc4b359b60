"""S3 settings from AWS_* variables, always explicit so that no client probes a cloud's metadata address."""

from collections.abc import Mapping

from shardflow.errors import InputError

_IDENTITIES = (
    ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"),
    ("AWS_WEB_IDENTITY_TOKEN_FILE", "AWS_ROLE_ARN"),
    ("AWS_CONTAINER_CREDENTIALS_FULL_URI", "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE"),
)


def s3_options(url: str, variables: Mapping[str, str]) -> dict[str, str]:
    """Options that both the object store and Delta Lake clients take."""
    identity = next((names for names in _IDENTITIES if all(map(variables.get, names))), None)
    if identity is None:
        raise InputError(f"no credentials for {url}: set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY")
    options = {name.lower(): variables[name] for name in (*identity, "AWS_SESSION_TOKEN") if variables.get(name)}
    options["aws_region"] = variables.get("AWS_REGION") or "us-east-1"
    if endpoint := variables.get("AWS_ENDPOINT_URL"):
        options["aws_endpoint_url"] = endpoint
        options["aws_allow_http"] = str(endpoint.startswith("http://")).lower()
    return options
