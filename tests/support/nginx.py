"""Real nginx in front of a test's server, with configs/nginx.conf and a certificate of its own."""

import socket
import ssl
import subprocess

import httpx

from scripts.services import find
from tests.support.programs import ROOT, free_port, required
from tests.support.server import until

_MAIN = """
daemon off; master_process off; pid pid; error_log log;
events {}
http {
    access_log off;
    client_body_temp_path body; proxy_temp_path proxy;
    fastcgi_temp_path fastcgi; uwsgi_temp_path uwsgi; scgi_temp_path scgi;
    proxy_read_timeout 500ms;  # In place of the default minute, so a short test shows that the site lifts it.
    include site.conf;
}
"""
_CERTIFY = (
    "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj /CN=benchd"
    " -addext subjectAltName=IP:127.0.0.1 -keyout key.pem -out certificate.pem"
)


class Nginx:
    def __init__(self, folder, server, path="/benchd/"):
        with required():
            nginx, openssl = find("nginx", "nginx"), find("openssl", "openssl")
        folder.mkdir()
        subprocess.run([openssl, *_CERTIFY.split()], cwd=folder, check=True, capture_output=True)
        self.port, self.certificate = free_port(), folder / "certificate.pem"
        self.prefix = path.rstrip("/")
        self.url = f"https://127.0.0.1:{self.port}{self.prefix}"
        site = (ROOT / "configs/nginx.conf").read_text()
        for shipped, here in {
            "listen 443": f"listen 127.0.0.1:{self.port}",
            "127.0.0.1:8000": f"127.0.0.1:{server.port}",
            "/etc/ssl/certs/benchd.pem": "certificate.pem",
            "/etc/ssl/private/benchd.key": "key.pem",
            "/benchd/": path,
        }.items():
            assert shipped in site
            site = site.replace(shipped, here)
        (folder / "site.conf").write_text(site)
        (folder / "nginx.conf").write_text(_MAIN)
        self._log = folder / "log"
        self._process = subprocess.Popen([nginx, "-p", folder, "-c", "nginx.conf", "-e", "log"])
        self.tls = ssl.create_default_context(cafile=self.certificate)
        self.http = httpx.Client(base_url=self.url, verify=self.tls, timeout=30, trust_env=False)
        until(self._listens)

    def _listens(self):
        assert self._process.poll() is None, self._log.read_text()
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def close(self):
        self.http.close()
        self._process.kill()
        self._process.wait()
