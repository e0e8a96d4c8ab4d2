"""A small Hub on loopback, with the routes that huggingface_hub, timm and transformers call."""

import base64
import hashlib
import json
import os
import re
import shutil
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import PurePosixPath
from urllib.parse import parse_qs, unquote, urlsplit

import yaml

TOKEN = "hf_loopback"


def blob_id(contents):
    return hashlib.sha1(b"blob %d\0" % len(contents) + contents).hexdigest()


def is_large(name):
    return name.endswith(".safetensors")


def object_id(name, contents):
    return hashlib.sha256(contents).hexdigest() if is_large(name) else blob_id(contents)


@dataclass
class Repo:
    private: bool
    commits: dict = field(default_factory=lambda: {"0" * 40: {}})
    refs: dict = field(default_factory=dict)

    @property
    def head(self):
        return list(self.commits)[-1]

    @property
    def files(self):
        return self.commits[self.head]

    def commit(self, files):
        ids = [self.head, *(name + blob_id(contents) for name, contents in sorted(files.items()))]
        self.commits[hashlib.sha1("".join(ids).encode()).hexdigest()] = files
        return self.head

    def tags(self):
        card = self.files.get("README.md", b"").decode()
        return yaml.safe_load(card.split("---\n")[1]).get("tags", []) if card.startswith("---\n") else []


class Hub(ThreadingHTTPServer):
    def __init__(self, home):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.home = home
        self.clear()
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def clear(self):
        shutil.rmtree(self.home, ignore_errors=True)
        self.repos, self.blobs, self.requests = {}, {}, []
        self.drop = None  # Hang up on any request whose path holds this text.
        self.tamper = lambda name, contents: contents  # Applied to each file as it is committed.
        self.claimed_sizes = {}
        self.limited = False
        self.pays = True  # A free account cannot create a Gradio Space.

    def add(self, repo_id, folder):
        files = {p.relative_to(folder).as_posix(): p.read_bytes() for p in folder.rglob("*") if p.is_file()}
        return self.repos.setdefault(repo_id, Repo(private=False)).commit(files)

    def writes(self):
        return [request for request in self.requests if request.startswith(("POST", "PUT"))]

    def environment(self):
        """For a subprocess, since the client reads these when it is imported."""
        kept = {k: v for k, v in os.environ.items() if not k.startswith(("HF_", "HUGGING"))}
        return kept | {
            "HF_ENDPOINT": self.url,
            "HF_HOME": str(self.home),
            "HF_TOKEN": TOKEN,
            "HF_HUB_DISABLE_XET": "1",
            "HF_HUB_DISABLE_TELEMETRY": "1",
            "NO_PROXY": "127.0.0.1",
            "no_proxy": "127.0.0.1",
        }


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def reply(self, status, body=b"", headers=()):
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        for name, value in {"Content-Length": str(len(body)), **dict(headers)}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def missing(self, code):
        self.reply(404, {"error": code}, {"X-Error-Code": code})

    def route(self):
        hub, url = self.server, urlsplit(self.path)
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.known = self.headers.get("Authorization") == f"Bearer {TOKEN}"
        hub.requests.append(f"{self.command} {url.path}")
        if hub.drop and hub.drop in url.path:
            return None
        if hub.limited:
            return self.reply(429, {"error": "Too many requests"})
        if self.command == "POST" and not self.known:
            return self.reply(401, {"error": "Invalid credentials"})
        match unquote(url.path).strip("/").split("/"):
            case ["api", "repos", "create"]:
                return self.create(json.loads(self.body))
            case ["api", "validate-yaml"]:
                card = yaml.safe_load(json.loads(self.body)["content"].split("---\n")[1])
                if not re.fullmatch(r"LICENSE(\.md)?|https://\S+", card.get("license_link", "LICENSE")):
                    return self.reply(400, {"errors": [{"message": "license_link"}], "warnings": []})
                return self.reply(200, {"errors": [], "warnings": []})
            case ["api", "models"]:
                tags = set(parse_qs(url.query).get("filter", []))
                found = [n for n, r in hub.repos.items() if tags <= set(r.tags()) and self.may_read(r)]
                return self.reply(200, [{"id": name} for name in found])
            case ["blobs", oid]:
                hub.blobs[oid] = self.body
                return self.reply(200)
            case [*_, "info", "lfs", "objects", "batch"]:
                objects = json.loads(self.body)["objects"]
                for item in objects:
                    item["actions"] = {"upload": {"href": f"{hub.url}/blobs/{item['oid']}"}}
                return self.reply(200, {"objects": objects})
            case ["api", "spaces" | "datasets" as kind, owner, name, *rest] | [
                "datasets" as kind,
                owner,
                name,
                *rest,
            ]:
                return self.in_repo(f"{kind}/{owner}/{name}", *rest)
            case ["api", "models", owner, name, *rest] | [owner, name, *rest]:
                return self.in_repo(f"{owner}/{name}", *rest)
        return self.missing("RouteNotFound")

    do_GET = do_HEAD = do_POST = do_PUT = route

    def may_read(self, repo):
        return self.known or not repo.private

    def create(self, asked):
        name, repos = f"{asked['organization']}/{asked['name']}", self.server.repos
        if asked.get("type") == "space":
            name = f"spaces/{name}"
            if asked.get("sdk") != "gradio":
                return self.reply(400, {"error": "A Space needs its SDK"})
            if not self.server.pays:
                return self.reply(402, {"error": "Payment required"})
        status = 409 if name in repos else 200
        repos.setdefault(name, Repo(bool(asked.get("private")) or asked.get("visibility") == "private"))
        return self.reply(status, {"url": f"{self.server.url}/{name}"})

    def in_repo(self, name, action="revision", revision="main", *path):
        repo = self.server.repos.get(name)
        if repo is None or not self.may_read(repo):
            return self.missing("RepoNotFound")
        sha = repo.head if revision == "main" else repo.refs.get(revision, revision)
        if sha not in repo.commits:
            return self.missing("RevisionNotFound")
        files, path = repo.commits[sha], "/".join(path)
        sizes = {file: self.server.claimed_sizes.get(file, len(data)) for file, data in files.items()}
        if action == "revision":
            siblings = [{"rfilename": file, "size": size} for file, size in sizes.items()]
            return self.reply(200, {"id": name, "sha": sha, "private": repo.private, "siblings": siblings})
        if action in ("tree", "paths-info"):
            tree = [{"type": "file", "path": f, "size": sizes[f], "oid": blob_id(files[f])} for f in files]
            for item in (item for item in tree if is_large(item["path"])):
                large = object_id(item["path"], files[item["path"]])
                item["lfs"] = {"oid": large, "size": item["size"], "pointerSize": 130}
            return self.reply(200, self.list_entries(action, tree, path))
        if action == "resolve" and path in files:
            return self.reply(200, files[path], {"ETag": f'"{blob_id(files[path])}"', "X-Repo-Commit": sha})
        if action == "preupload":
            asked = [item["path"] for item in json.loads(self.body)["files"]]
            return self.reply(200, {"files": [self.upload_mode(file, files) for file in asked]})
        if action == "commit":
            sha = repo.commit(self.changed(files))
            return self.reply(200, {"commitOid": sha, "commitUrl": f"{self.server.url}/{name}/commit/{sha}"})
        return self.missing("EntryNotFound")

    def list_entries(self, action, files, path):
        folders = {str(folder) for item in files for folder in PurePosixPath(item["path"]).parents[:-1]}
        tree = [*files, *({"type": "directory", "path": name, "oid": "0" * 40} for name in sorted(folders))]
        if action == "paths-info":
            return [item for item in tree if item["path"] in parse_qs(self.body.decode())["paths"]]
        if "recursive=true" in self.path.lower():
            return [item for item in tree if item["path"].startswith(f"{path}/".lstrip("/"))]
        return [item for item in tree if item["path"].rpartition("/")[0] == path]

    def upload_mode(self, name, files):
        oid = object_id(name, files[name]) if name in files else None
        mode = "lfs" if is_large(name) else "regular"
        return {"path": name, "uploadMode": mode, "shouldIgnore": False, "oid": oid}

    def changed(self, files):
        files = dict(files)
        for line in map(json.loads, self.body.splitlines()):
            kind, item = line["key"], line["value"]
            if kind == "deletedFile":
                del files[item["path"]]
            elif kind != "header":
                sent = base64.b64decode(item["content"]) if kind == "file" else self.server.blobs[item["oid"]]
                files[item["path"]] = self.server.tamper(item["path"], sent)
        return files
