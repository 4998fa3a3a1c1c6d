"""Each agent's settings: the scripted model's address, and whatever turns off its other traffic."""

from tests.real.agents.base import KEY, Agent


class ClaudeCode(Agent):
    program, history = "claude", ".claude/projects"

    def configure(self, url):
        self.environ |= {
            "ANTHROPIC_BASE_URL": url,
            "ANTHROPIC_API_KEY": KEY,
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL": "1",
        }

    def options(self):
        """Other tools that need permission are denied."""
        allowed = "Bash,Read,Write,Edit,Agent,Skill"
        return (
            "--print",
            "--model=claude-sonnet-4-5",
            "--permission-mode=default",
            f"--allowedTools={allowed}",
        )

    def arguments(self, prompt, *options):
        return *self.options(), *options, "--", prompt


class Codex(Agent):
    program, history = "codex", ".codex/sessions"

    def configure(self, url):
        self.environ["SCRIPTED_KEY"] = KEY
        self.write(
            ".codex/config.toml",
            f"""\
model = "gpt-5.5"
model_provider = "scripted"
approval_policy = "never"
sandbox_mode = "danger-full-access"  # its sandbox needs privileges that a container lacks
check_for_update_on_startup = false
web_search = "disabled"

[analytics]
enabled = false

[feedback]
enabled = false

[features]
plugins = false
apps = false

[model_providers.scripted]
name = "scripted"
base_url = "{url}/v1"
env_key = "SCRIPTED_KEY"
wire_api = "responses"
""",
        )

    def arguments(self, prompt, *options):
        return "exec", "--skip-git-repo-check", *options, prompt
