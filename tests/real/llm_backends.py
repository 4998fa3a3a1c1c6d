"""Real Phoenix and MLflow, from .ci/install-backends, on loopback and with their own telemetry off."""

import urllib3

from tests.real.servers import TOOLS, Server, free_ports

# Phoenix's gRPC server listens on every interface, and no setting changes that or turns it off.
_PHOENIX = """
from phoenix.server.grpc_server import GrpcServer

original = GrpcServer.__init__
GrpcServer.__init__ = lambda self, *args, **kwargs: original(self, *args, **{**kwargs, "disabled": True})
from phoenix.server.main import main

main()
"""


def python_of(backend):
    assert (TOOLS / backend).exists(), f"{backend} is missing: run .ci/install-backends"
    return (TOOLS / backend).readlink().with_name("python")


class _Backend(Server):
    patience = 240

    def __init__(self, command, environ, port, log):
        self.url = f"http://127.0.0.1:{port}"
        super().__init__(command, {"HOME": log.parent, "PATH": command[0].parent, **environ}, [port], log)

    def request(self, method, path, **settings):
        response = urllib3.request(method, self.url + path, timeout=120, **settings)
        assert response.status == 200, response.data
        return response.json()


class Phoenix(_Backend):
    def __init__(self, folder):
        (port,) = free_ports(1)
        environ = {
            "PHOENIX_HOST": "127.0.0.1",
            "PHOENIX_PORT": port,
            "PHOENIX_WORKING_DIR": folder,
            "PHOENIX_TELEMETRY_ENABLED": "false",
            "PHOENIX_ALLOW_EXTERNAL_RESOURCES": "false",
        }
        super().__init__(
            [python_of("phoenix"), "-c", _PHOENIX, "serve"], environ, port, folder / "phoenix.log"
        )

    def ask(self, query, **variables):
        answer = self.request("POST", "/graphql", json={"query": query, "variables": variables})
        assert not answer.get("errors"), answer["errors"]
        return answer["data"]


class MLflow(_Backend):
    def __init__(self, folder):
        (port,) = free_ports(1)
        command = [python_of("mlflow"), "-m", "mlflow", "server", "--host", "127.0.0.1", "--port", port]
        command += ["--workers", 1, "--backend-store-uri", f"sqlite:///{folder}/mlflow.db"]
        environ = {
            "MLFLOW_DISABLE_TELEMETRY": "true",
            "MLFLOW_MODEL_CATALOG_URI": "",
            "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
        }
        super().__init__(command, environ, port, folder / "mlflow.log")
