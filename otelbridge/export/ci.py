"""What a CI job's variables say of it, under the conventions' `cicd.*` and `vcs.*` names."""

from __future__ import annotations

from collections.abc import Mapping

from otelbridge.spans.version_control import remote

# Each attribute is the first of its patterns whose variables are all set.
_GITHUB = {
    "cicd.pipeline.name": ["{GITHUB_WORKFLOW}"],
    "cicd.pipeline.run.id": ["{GITHUB_RUN_ID}"],
    "cicd.pipeline.run.url.full": ["{GITHUB_SERVER_URL}/{GITHUB_REPOSITORY}/actions/runs/{GITHUB_RUN_ID}"],
    "cicd.pipeline.task.name": ["{GITHUB_JOB}"],
    "cicd.worker.name": ["{RUNNER_NAME}"],
    "vcs.provider.name": ["github"],
    "vcs.owner.name": ["{GITHUB_REPOSITORY_OWNER}"],
    "vcs.repository.url.full": ["{GITHUB_SERVER_URL}/{GITHUB_REPOSITORY}"],
    "vcs.ref.head.name": ["{GITHUB_HEAD_REF}", "{GITHUB_REF_NAME}"],
    "vcs.ref.head.type": ["{GITHUB_REF_TYPE}"],
    "vcs.ref.head.revision": ["{GITHUB_SHA}"],
    "vcs.ref.base.name": ["{GITHUB_BASE_REF}"],
}
_GITLAB = {
    "cicd.pipeline.name": ["{CI_PIPELINE_NAME}", "{CI_PROJECT_PATH}"],
    "cicd.pipeline.run.id": ["{CI_PIPELINE_ID}"],
    "cicd.pipeline.run.url.full": ["{CI_PIPELINE_URL}"],
    "cicd.pipeline.task.name": ["{CI_JOB_NAME}"],
    "cicd.pipeline.task.run.id": ["{CI_JOB_ID}"],
    "cicd.pipeline.task.run.url.full": ["{CI_JOB_URL}"],
    "cicd.worker.id": ["{CI_RUNNER_ID}"],
    "cicd.worker.name": ["{CI_RUNNER_DESCRIPTION}"],
    "vcs.provider.name": ["gitlab"],
    "vcs.owner.name": ["{CI_PROJECT_NAMESPACE}"],
    "vcs.repository.url.full": ["{CI_PROJECT_URL}"],  # CI_REPOSITORY_URL has the job's token in it
    "vcs.ref.head.name": ["{CI_MERGE_REQUEST_SOURCE_BRANCH_NAME}", "{CI_COMMIT_REF_NAME}"],
    "vcs.ref.head.revision": ["{CI_COMMIT_SHA}"],
    "vcs.ref.base.name": ["{CI_MERGE_REQUEST_TARGET_BRANCH_NAME}"],
    "vcs.change.id": ["{CI_MERGE_REQUEST_IID}"],
}


def is_ci(environ: Mapping[str, str]) -> bool:
    return "true" in (environ.get("GITHUB_ACTIONS"), environ.get("GITLAB_CI"))


def ci_attributes(environ: Mapping[str, str]) -> dict[str, str]:
    if not is_ci(environ):
        return {}
    given, found = {name: value for name, value in environ.items() if value}, {}
    for key, patterns in (_GITLAB if given.get("GITLAB_CI") == "true" else _GITHUB).items():
        for pattern in patterns:
            try:
                found[key] = pattern.format_map(given)
                break
            except KeyError:
                continue
    if (ref := given.get("GITHUB_REF", "")).startswith("refs/pull/"):
        found["vcs.change.id"] = ref.split("/")[2]
    if url := found.get("vcs.repository.url.full"):
        found["vcs.repository.url.full"], name = remote(url)
        found |= {"vcs.repository.name": name} if name else {}
    return found
