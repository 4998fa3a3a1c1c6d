"""Which files hold credentials, told from their paths."""

from __future__ import annotations

import re
from fnmatch import fnmatchcase
from functools import lru_cache

_SECRET = r"""(?x)/(?:
    \.env(?:[._-][^/]*+)? | \.envrc | \.dev\.vars | \.secrets?
  | (?!go\.|process\.|vite-)[^/.]++(?:\.\w+)?\.env
  | id_(?:rsa|dsa|ecdsa|ed25519)(?:[_-][\w-]++)? | ssh_host_\w+_key | [\w-]+_(?:rsa|ed25519)
  | \.ssh(?:/(?!known_hosts|config|authorized_keys|allowed_signers|rc$)[^/]++)?
  | [^/]*\.(?:key|p8|p12|pfx|jks|keystore|ppk|kdbx|keytab|tfstate|keychain-db)
  | (?![^/]*(?:cert|chain|crt|csr|bundle|dhparam|root|\bca\b)(?![^/]*key))[^/]*\.pem
  | [._]netrc | \.git-credentials | \.pgpass | \.my(?:login)?\.cnf | \.pypirc | \.vault[-_](?:token|pass\w*)
  | \.s3cfg | \.boto | \.htpasswd | \.dockercfg | \.terraformrc | \.databrickscfg | \.kaggle/kaggle\.json
  | \.aws(?:/(?:credentials|(?:sso|cli)/cache(?:/.*)?))? | \.azure(?:/[^/]*(?:token|principal)[^/]*)?
  | gcloud(?:/(?:[^/]*(?:credentials|tokens)[^/]*)(?:/.*)?) | \.config/gcloud
  | \.gnupg(?:/(?:private-keys-v1\.d(?:/.*)?|secring\.gpg))? | \.password-store(?:/.*)?
  | \.kube(?:/config)? | [^/]*kubeconfig(?:\.ya?ml)? | \.docker/config\.json | containers/auth\.json
  | \.config/(?:gh(?:/hosts\.yml)?|hub|glab-cli/config\.yml|rclone/rclone\.conf|sops/age/keys\.txt)
  | \.(?:cargo|gem|config/git)/credentials(?:\.toml)? | credentials\.tfrc\.json | \.m2/settings\.xml
  | \.?huggingface/(?:token|stored_tokens) | (?:\.codex|opencode|\.pi/agent|\.?composer)/auth\.json
  | \.?credentials\.(?:json|ya?ml|toml|ini|csv) | oauth_creds\.json | client_secret[^/]*\.json
  | [^/]*(?:service[-_]?account|adminsdk)[^/]*\.json | (?:sa|gcp)[-_]key\.json
  | \.?secrets\.(?:json|ya?ml|toml|ini|txt|properties|(?:auto\.)?tfvars)
  | (?:etc/g?shadow|proc/[^/]++/environ|run/secrets/.+)
)$"""
_HARMLESS = r"""(?x)
    (?:^|[._-])(?:examples?|samples?|templates?|tmpl|tpl|dist|defaults?$|schema|pub|public|pubkey|enc)(?:[._-]|$)
  | \.(?:[cm]?[jt]sx?|py|go|rs|rb|md)$"""
# In a project these hold settings, and in a home folder a registry's login.
_SECRET_AT_HOME = r"(?:^~|/root|/(?:home|users)/[^/]+)/\.(?:npmrc|yarnrc\.yml|gradle/gradle\.properties)$"
# What a pattern such as `.env*` or `~/.aws/*` is tried against.
_USUAL_NAMES = (".env", ".env.local", "id_rsa", "credentials", "config", "hosts.yml")


@lru_cache(maxsize=4096)
def is_secret_file(path: str) -> bool:
    """Whether the path is a credential file, a folder of them, or a pattern that is aimed at them."""
    folder, _, name = path.replace("\\", "/").lower().rpartition("/")
    if _is_secret(folder, name):
        return True
    if "*" not in name and "?" not in name:
        return False
    usual = (each for each in _USUAL_NAMES if fnmatchcase(each, name))
    # `*` alone takes in no hidden file, and a key only in a folder of keys.
    return any(_is_secret(folder, each) for each in usual if name not in ("*", "**", "*.*") or each[0] == "c")


def _is_secret(folder: str, name: str) -> bool:
    if re.search(_HARMLESS, name):  # as most are, and the quickest to tell
        return False
    path = f"{folder}/{name}"
    return bool(re.search(_SECRET, path[-200:]) or re.search(_SECRET_AT_HOME, path))
