"""The output and the report of `ferrule migrate`."""

import re

import yaml


class Migrated:
    def __init__(self, output, report):
        self.output, self.report = output, report
        self.manifests = list(yaml.load_all(output, yaml.CSafeLoader))

    @property
    def config(self):
        return self.manifests[0]["spec"]

    def of_kind(self, kind):
        return [each for each in self.manifests if each["kind"] == kind]

    def verdict(self, host):
        return re.search(rf"^(\w+) +{re.escape(host)} ", self.report, re.MULTILINE)[1]

    def fate(self, key):
        lines = re.findall(
            r"^  ((?:not )?carried over|needs nothing) +(.+?)(?:  |$)", self.report, re.MULTILINE
        )
        return next(fate for fate, keys in lines if key in keys.split(", "))
