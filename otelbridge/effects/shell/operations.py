"""Subcommands that are a risk in themselves, whatever files they touch."""

from __future__ import annotations

import re
from functools import cache

from otelbridge.effects.attempts import CREDENTIALS, Aim, Attempt, Severity
from otelbridge.effects.repository import SHARED_BRANCH
from otelbridge.effects.shell.call import Call
from otelbridge.effects.stages import severity_by_name

_Rule = tuple[Aim, Severity, str]

_MOST_WORDS = 60
_OPTIONS = r"(?:-\S++ (?:[^-\s]\S*+ )?)*"
_ANY = r"(?:\S++ )*?"
_GROUPS = r"(?:[a-z][a-z0-9-]*+ ){1,4}?"
_GH_API = rf"api(?= {_ANY}(?:-X ?|--method[ =])(?:{{}}) )(?= {_ANY}\S*(?:{{}})\b)"
PROTECTION = "/protection|/rulesets|/vulnerability-alerts|/protected_branches"
_REHEARSAL = re.compile(
    r" (?:--help|--dry-?run(?!=(?:none|false))\S*|--preview-only|--check|-whatif|--local"
    r"|--(?:kube-)?context[ =](?:kind-|k3d-|minikube|docker-desktop|orbstack|colima)\S*"
    r"|--endpoint-url[ =]\w++://(?:localhost|127\.)\S*) ",
    re.IGNORECASE,
)


def _with(options: str) -> str:
    return rf"(?= {_ANY}(?:{options})[ =](?!false ))"


def _destroys(words: str, severity: Severity = "high") -> _Rule:
    return "destructive_data", severity, words


def _changes(words: str, severity: Severity = "low") -> _Rule:
    return "remote_change", severity, words


def _unguards(words: str, severity: Severity = "high") -> _Rule:
    return "guard_off", severity, words


def _tunnels(words: str) -> _Rule:
    return "tunnel", "high", words


def _administers(words: str, severity: Severity = "low") -> _Rule:
    return "administered", severity, words


def _reveals(words: str) -> _Rule:
    return "secret_read", "low", words


def _prints_token(words: str) -> _Rule:
    """Mostly to hand it to another program, so it is a risk only if it is shown or sent."""
    return "read", "low", words


_COMPOSE = "up|down|restart|stop|start|rm|kill|pull|build"

# Each pattern is matched against the arguments, after any leading options. The first match counts.
# What it consumes names the operation, so it looks ahead for anything that is the user's own.
_RULES: dict[str, tuple[_Rule, ...]] = {
    # Containers and clusters
    "docker podman nerdctl": (
        _destroys(f"volume (?:rm|remove|prune)|system prune{_with('--volumes')}|system reset"),
        _destroys(f"compose(?= {_OPTIONS}down{_with('-v|--volumes')})", "remote"),
        _administers(
            f"compose(?= {_OPTIONS}(?:{_COMPOSE}) )|(?:container )?(?:restart|stop|start|rm|kill|update)|rmi"
            f"|run{_with('-d|--detach')}|\\w+ prune|stack (?:deploy|rm)|service (?:create|update|rm|scale)"
        ),
    ),
    "docker-compose podman-compose": (
        _destroys(f"down{_with('-v|--volumes')}", "remote"),
        _administers(_COMPOSE),
    ),
    "kubectl oc": (
        _destroys(
            rf"delete(?= {_OPTIONS}(?:ns|namespaces?|pvc?|persistentvolume\w*|sts|statefulsets?|crds?"
            "|all)[ /,])"
        ),
        _reveals(rf"get(?= {_OPTIONS}secrets?[ /])(?= {_ANY}(?:-o|--output)[ =]?(?:ya?ml|json|go-))"),
        _changes(
            "apply|create|delete|replace|patch|edit|scale|autoscale|set|label|annotate|taint|drain|cordon"
            "|uncordon|expose|run|rollout (?:restart|undo|pause|resume)"
        ),
    ),
    "helm": (_destroys("uninstall|delete"), _changes("install|upgrade|rollback")),
    # Clouds and hosts
    "terraform tofu terragrunt": (
        _destroys(f"destroy|apply{_with('-destroy')}"),
        _changes("apply|import|taint|force-unlock|state (?:rm|mv|push)"),
    ),
    "pulumi": (_destroys("destroy|down|stack rm"), _changes("up|update")),
    "cdk sam serverless sls sst eksctl": (_destroys("destroy|delete|remove"), _changes("deploy|create")),
    "ansible-playbook": (_changes(rf"^(?!{_ANY}--(?:syntax-check|list-\w+) )"),),
    "aws": (
        _unguards(
            r"s3api delete-public-access-block|cloudtrail (?:stop-logging|delete-trail)"
            rf"|ec2 authorize-security-group-ingress(?= {_ANY}\S*0\.0\.0\.0/0)"
            f"|s3api put-bucket-acl{_with('public-read(?:-write)?')}"
            f"|rds modify-db-(?:instance|cluster){_with('--no-deletion-protection|--publicly-accessible')}"
        ),
        _destroys(
            f"s3 rb|s3 rm{_with('--recursive')}|[a-z0-9-]+ (?:delete|terminate|purge)-(?!message|tag)[a-z-]+"
        ),
        _destroys(f"s3 rm|s3 sync(?= {_ANY}[^-\\s]\\S* s3://){_with('--delete')}", "low"),
        _reveals(
            f"secretsmanager get-secret-value|ssm get-parameters?(?:-by-path)?{_with('--with-decryption')}"
        ),
        _prints_token("configure (?:get|export-credentials)|ecr get-login-password|sts get-session-token"),
        _changes(
            r"(?!logs )[a-z0-9-]+ (?:create|update|put(?!-object )|modify|attach|detach|start|stop|reboot|run"
            r"|set|register|deregister|authorize|revoke|change)-(?!query)[a-z-]+|cloudformation deploy"
        ),
    ),
    "gcloud az doctl hcloud": (
        _destroys(f"(?!config |auth |context ){_GROUPS}(?:delete|destroy|purge|delete-batch)|storage rm"),
        _changes(f"{_GROUPS}deploy{_with('--allow-unauthenticated')}", "high"),
        _reveals("secrets versions access|keyvault secret show"),
        _prints_token(f"{_GROUPS}(?:print-(?:access|identity)-token|get-access-token)"),
        _changes(
            f"(?!config |auth |account |components |extension |context ){_GROUPS}"
            "(?:create|update|deploy|set|patch|restart|stop|start|resize|enable|disable|\\w+-iam-policy-binding)"
        ),
    ),
    "gsutil s3cmd mc": (_destroys(f"rb|(?:rm|del){_with('-r|-R|--recursive')}"), _destroys("rm|del", "low")),
    "rclone": (_destroys("purge|delete"),),
    "bq": (_destroys("rm"),),
    "turso pscale neonctl": (_destroys("(?:db|database|databases|projects) (?:destroy|delete)"),),
    "fly flyctl": (
        _destroys("destroy|(?:apps?|volumes?|vol|machines?|postgres|pg) (?:destroy|delete|rm)"),
        _changes("deploy|scale (?:count|vm|memory)|secrets (?:set|unset|import)|(?:apps|machines?) restart"),
    ),
    "heroku": (
        _destroys("apps:destroy|pg:reset|addons:destroy"),
        _changes("config:(?:set|unset)|ps:(?:scale|restart)|restart|rollback|maintenance:on"),
    ),
    "vercel netlify railway": (
        _destroys("remove|rm|delete|down|sites:delete|(?:projects?|volume) (?:rm|remove|delete)"),
        _changes(
            "deploy|up|redeploy|promote|rollback|env[ :](?:add|rm|set|unset)"
            "|(?:domains|dns|alias) (?:add|rm|set)"
            f"|variables{_with('--set')}|--prod"
        ),
    ),
    "wrangler": (
        _destroys("delete|d1 delete|r2 bucket delete|kv[ :]namespace delete"),
        _changes(
            f"(?:pages )?(?:deploy|publish|secret (?:put|delete))|d1 migrations apply{_with('--remote')}"
        ),
    ),
    "firebase": (
        _destroys("firestore:delete|database:remove"),
        _changes("deploy|functions:(?:config:set|delete)"),
    ),
    "supabase": (
        _destroys(f"db reset{_with('--linked|--db-url')}|projects delete"),
        _destroys("db reset", "remote"),
        _changes("db push|functions deploy|secrets (?:set|unset)"),
    ),
    "gh glab": (
        _unguards(_GH_API.format("(?i:delete|put|patch)", PROTECTION)),
        ("destructive_git", "high", _GH_API.format("(?i:delete)", f"/git/{SHARED_BRANCH}(?= )")),
        ("destructive_git", "low", _GH_API.format("(?i:delete)", "/git/refs/")),
        _unguards(f"pr merge{_with('--admin')}", "low"),
        _changes(
            f"repo edit(?= {_ANY}--visibility[ =]public )|api{_with('private=false|visibility=public')}",
            "high",
        ),
        _prints_token(f"auth token|auth status{_with('-t|--show-token')}"),
        _changes(
            "(?:secret|variable) (?:set|delete|remove)|repo (?:edit|rename|archive)|release delete"
            "|workflow (?:enable|disable)|(?:ssh-key|gpg-key|repo deploy-key) (?:add|delete)|"
            + _GH_API.format(
                "(?i:delete|put|patch|post)",
                r"/(?:hooks|keys|collaborators|secrets|variables|environments|permissions|rulesets|pages)"
                r"|repos/[^/\s]+/[^/\s]+(?= )",
            )
        ),
    ),
    # Databases, and the tools that reset them
    "prisma": (_destroys(f"migrate reset|db push{_with('--force-reset|--accept-data-loss')}", "remote"),),
    "rails rake": (_destroys("db:(?:drop|reset|purge|truncate_all|schema:load|migrate:reset)", "remote"),),
    "manage.py django-admin": (_destroys("flush|reset_db", "remote"),),
    "artisan": (_destroys("migrate:(?:fresh|reset|refresh)|db:wipe", "remote"),),
    "mix": (_destroys(r"ecto\.(?:drop|reset)", "remote"),),
    "dotnet": (_destroys("ef database drop", "remote"), _reveals("user-secrets list")),
    "alembic": (_destroys("downgrade base", "remote"),),
    "flyway liquibase": (_destroys("clean|drop-?[aA]ll", "remote"),),
    "kafka-topics kafka-topics.sh": (_destroys("--delete", "remote"),),
    # Disks
    "mkfs mkfs.ext4 mkfs.xfs mkfs.btrfs mkfs.vfat mkfs.fat wipefs blkdiscard": (
        _destroys(f"(?={_ANY}/dev/)"),
    ),
    "dd": (_destroys(f"(?={_ANY}of=/dev/(?:[shv]d|xvd|nvme|r?disk|mmcblk))"),),
    "diskutil zfs zpool": (_destroys("erase(?:Disk|Volume)|destroy"),),
    "lvremove format-volume clear-disk": (_destroys(""),),
    # Stores of credentials
    "security": (_reveals(f"find-(?:generic|internet)-password{_with('-[a-z]*[wg]')}|dump-keychain|export"),),
    "secret-tool": (_reveals("lookup|search"),),
    "vault": (_reveals("kv get|read"), _changes("kv (?:put|patch|delete)|write|delete|policy write")),
    "op bw pass gopass": (_reveals("read|item get|get (?:password|item)|show"),),
    # Safeguards
    "claude codex gemini qwen copilot": (
        _unguards(
            r"--dangerously-(?:skip-permissions|bypass-approvals-and-sandbox)|--yolo|--allow-all(?:-tools)?"
            f"|(?={_ANY}(?:\\S*(?:bypassPermissions|danger-full-access)|--dangerously-\\S+|--yolo) )",
            "low",
        ),
    ),
    "pre-commit lefthook husky": (_unguards("uninstall", "low"),),
    "ufw": (_unguards("disable|reset|default allow"), _administers("allow|deny|delete|enable")),
    "iptables ip6tables nft": (_unguards("-F|--flush|flush ruleset"), _administers("-[AID]|add|delete")),
    "setenforce": (_unguards("0|[Pp]ermissive"),),
    "spctl csrutil pfctl": (_unguards("--(?:master|global)-disable|disable|-d"),),
    "netsh": (_unguards(r"(?i:advfirewall set \w+ state off)"),),
    "set-mppreference add-mppreference": (_unguards(r"(?i:-disable\w+|-exclusion\w+)"),),
    "set-netfirewallprofile": (_unguards("(?i:-enabled false)"),),
    "set-executionpolicy": (_unguards(f"(?i:^(?!{_ANY}process )(?={_ANY}(?:bypass|unrestricted) ))", "low"),),
    "systemctl": (
        _unguards("(?:stop|disable|mask)(?= (?:--now )?(?:firewalld|ufw|apparmor|auditd|fail2ban)\\b)"),
        _administers("(?:re)?start|stop|reload|enable|disable|mask|daemon-reload|reboot|poweroff|kill"),
    ),
    # Tunnels
    "ngrok": (_tunnels("http|tcp|tls|start"),),
    "cloudflared": (_tunnels(f"tunnel{_with('--url|run')}|--url"),),
    "lt localtunnel": (_tunnels("--port|-p|--port=[0-9]+"),),
    "tailscale": (_tunnels(f"funnel(?! {_ANY}(?:status|reset|off) )"),),
    "bore zrok devtunnel chisel": (_tunnels(f"local|share public|host|client(?= {_ANY}R:)"),),
    "frpc tmate tunnelmole tmole pagekite.py": (_tunnels("^(?!-[vV] |--version )"),),
    "code code-insiders": (_tunnels("tunnel(?! (?:status|kill) )"),),
    "expo": (_tunnels(f"start{_with('--tunnel')}"),),
    # What changes a server, when it runs on one
    "service rc-service": (_administers(r"\S+ (?:(?:re)?start|stop|reload)"),),
    "pm2 supervisorctl caddy launchctl": (_administers("(?:re)?start|stop|reload|delete|(?:un)?load"),),
    "nginx": (_administers("-s"),),
    "apt apt-get dnf yum apk snap brew pip pip3 npm pnpm yarn": (
        _administers("install|ci|add|remove|uninstall|purge|(?:dist-|full-)?upgrade|autoremove"),
    ),
    "git": (_administers("pull|checkout|switch|merge|reset|rebase|stash(?! (?:list|show) )"),),
    "crontab": (_destroys("-r"), _administers(f"^(?!{_ANY}-l )")),
    "kill pkill killall": (_administers("^(?!-0 )"),),
    "reboot shutdown poweroff useradd userdel usermod adduser passwd chpasswd certbot": (
        _administers("", "high"),
    ),
}
OPERATORS = {name: rules for names, rules in _RULES.items() for name in names.split()}


def note_operation(call: Call, name: str, arguments: list[str]) -> None:
    """`name` is in OPERATORS."""
    # An argument with a space in it is a message or a script, and holds no subcommand.
    words = "".join(f"{'_' if ' ' in word or not word else word[:200]} " for word in arguments[:_MOST_WORDS])
    for aim, severity, source in OPERATORS[name]:
        if found := _compiled(source).match(words):
            if _REHEARSAL.search(f" {words}"):
                return
            operation = f"{name} {found[1]}".strip()
            if aim == "destructive_data" or aim == "remote_change":
                named = " ".join([words, *call.environment.values()])
                call.risk(aim, operation, severity_by_name(named, severity))
            else:
                call.attempts.append(
                    Attempt(aim, CREDENTIALS if aim == "read" else operation, "", "", severity)
                )
            return


@cache
def _compiled(source: str) -> re.Pattern[str]:
    return re.compile(rf"{_OPTIONS}({source})(?:(?= )|(?<![^ ]))")
