"""Creates, repairs and deletes each Gateway's objects. A new leader makes a new provisioner."""

import asyncio
import contextlib
from collections.abc import Mapping
from http import HTTPStatus
from typing import Protocol

from ferrule.core.ref import Ref
from ferrule.envoy import pod
from ferrule.kube.addresses import LEFT_OVER, AddressReport, address_report
from ferrule.kube.api import SECRETS, Api, ApiError, Collection, Json
from ferrule.kube.authority import StoredAuthority, pair_in
from ferrule.kube.drain_tokens import drain_token, without_tokens
from ferrule.kube.file_limit import fit_file_limit
from ferrule.kube.limit_ranges import within_limit_range
from ferrule.kube.logs import log
from ferrule.kube.manifests import (
    CONFIG_MAPS,
    DEPLOYMENTS,
    NEEDED_BY_PODS,
    PROVISIONED,
    SERVICES,
    WORKLOADS,
    Manifests,
    installation_label,
    name_for,
    owner_of,
    workload_of,
)
from ferrule.kube.options import Options
from ferrule.kube.proxy_health import Failure, available
from ferrule.kube.proxy_pods import ProxyPods
from ferrule.kube.repairs import has_fields, repair_patch, with_record
from ferrule.kube.rollouts import Rollouts, is_rolling, shared_revision
from ferrule.kube.scaling import rescaling
from ferrule.kube.strategic_merge import patched
from ferrule.kube.watch import Watch, all_listed
from ferrule.kube.work import WorkQueue, together
from ferrule.kube.xds_auth import proxy_identity
from ferrule.tls.authority import KeyPair, names_in, seconds_until_due
from ferrule.translate.assembly.deployments import ProxyDeployment

_WORKERS = 4
_REJECTED = (HTTPStatus.BAD_REQUEST, HTTPStatus.FORBIDDEN, HTTPStatus.UNPROCESSABLE_ENTITY)
_EVENT_POLL_SECONDS = 5
_DISCOVERY_POLL_SECONDS = 0.25
_STRICTLY = "?fieldValidation=Strict"  # a misspelt field of a patch is an error


class Gateways(Protocol):
    """The provisioner's view of the served Gateways, and where it reports their addresses."""

    @property
    def deployments(self) -> Mapping[Ref, ProxyDeployment]: ...

    def is_disowned(self, gateway: Ref) -> bool: ...

    def is_terminating(self, gateway: Ref) -> bool: ...

    def awaits_discovery(self, gateway: Ref) -> bool: ...

    def report_addresses(self, gateway: Ref, report: AddressReport) -> None: ...


class Provisioner:
    def __init__(
        self, api: Api, options: Options, authority: StoredAuthority, gateways: Gateways
    ) -> None:
        self._api = api
        self._options = options
        self._authority = authority
        self._gateways = gateways
        self._actual: dict[Ref, Json] = {}
        self._owners: dict[Ref, Ref] = {}
        self._checked_generations: dict[Ref, int | None] = {}
        self._failures: dict[Ref, str] = {}
        self._queue = WorkQueue("provision a Gateway", self._reconcile)
        self._rollouts = Rollouts()
        self._failing: list[Ref] = []
        self._pods = ProxyPods(api, options, self._see_pods)
        self.has_exposed_all = asyncio.Event()
        selector = "=".join(installation_label(options))
        self.watches = [
            Watch(api, [collection], namespace, self._see, labelSelector=selector)
            for collection in PROVISIONED
            for namespace in options.watched_namespaces or [""]
        ] + self._pods.watches
        fit_file_limit(self.watches, options.watched_namespaces)

    async def run(self) -> None:
        async def work() -> None:
            await all_listed(self.watches)
            for gateway, wanted in self._gateways.deployments.items():
                if is_rolling(self._workload(gateway, wanted)):
                    self._rollouts.resume(gateway)
            self.review(*self._gateways.deployments)
            self.has_exposed_all.set()
            await self._queue.run(_WORKERS)

        await together(work(), *(watch.run() for watch in self.watches))

    def review(self, *gateways: Ref) -> None:
        self._queue.extend(gateways)
        for gateway in gateways:
            self._report_addresses(gateway)

    def review_leftovers(self) -> None:
        """Requeues the Gateways that still have provisioned objects but are no longer served."""
        self.review(*{*self._owners.values()} - self._gateways.deployments.keys())

    def _see(self, ref: Ref, raw: Json | None) -> None:
        self._actual.pop(ref, None)
        owners = {self._owners.pop(ref, None)}
        if raw and (owner := owner_of(raw)):
            raw["metadata"].pop("managedFields", None)
            self._actual[ref], self._owners[ref] = raw, owner
            owners.add(owner)
        else:
            self._checked_generations.pop(ref, None)
        self.review(*filter(None, owners))

    def _see_pods(self, workload: Ref) -> None:
        if gateway := self._owners.get(workload):
            self._report_addresses(gateway)
            self._advance_rollouts()

    def _workload(self, gateway: Ref, wanted: ProxyDeployment) -> Json | None:
        return self._actual.get(_ref(workload_of(wanted), gateway))

    def _report_addresses(self, gateway: Ref) -> None:
        wanted = self._gateways.deployments.get(gateway)
        service = self._actual.get(_ref(SERVICES, gateway))
        if wanted and wanted.accepted:
            report = self._address_report(gateway, wanted, service)
        else:
            report = LEFT_OVER if service and wanted is None else AddressReport()
        self._gateways.report_addresses(gateway, report)

    def _address_report(
        self, gateway: Ref, wanted: ProxyDeployment, service: Json | None
    ) -> AddressReport:
        workload, error = self._workload(gateway, wanted), self._failures.get(gateway)
        failure = self._pods.failure_of(workload) if workload else None
        self._rollouts.report(gateway, failure)
        if failure and not any(available(self._actual.get(_ref(it, gateway))) for it in WORKLOADS):
            error = error or failure.message
        if culprit := self._rollouts.stopped_by(gateway):
            message = f"The Pods are not updated, because the same update fails for {culprit}."
            failure = failure or Failure("RolloutStopped", message)
        is_on_nodes = workload and wanted.settings.network != "Pod"
        node_ips = self._pods.node_ips(workload) if workload and is_on_nodes else None
        report = address_report(service, wanted.addresses, error, node_ips)
        return report._replace(pod_failure=failure)

    def _advance_rollouts(self) -> None:
        self._queue.extend(self._rollouts.next_up())
        if (failing := self._rollouts.failing) != self._failing:
            for culprit in {*failing} - {*self._failing}:
                log.warning("New Pods fail in a rollout.", extra={"object": culprit})
            self._failing = failing
            for gateway in self._rollouts.waiting:
                self._report_addresses(gateway)

    async def _reconcile(self, gateway: Ref) -> None:
        wanted = self._gateways.deployments.get(gateway)
        is_terminating = self._gateways.is_terminating(gateway)
        if is_terminating or not (wanted and wanted.accepted):
            self._rollouts.leave(gateway)
        try:
            if wanted is None:
                # A Gateway whose class is missing loses only its Pods, and keeps its address.
                is_disowned = self._gateways.is_disowned(gateway)
                await self._remove(gateway, *(PROVISIONED if is_disowned else WORKLOADS))
            elif not is_terminating:
                await self._provision(gateway, wanted)
            self._failures.pop(gateway, None)
        except ApiError as error:
            if error.status in _REJECTED:
                self._failures[gateway] = without_tokens(str(error))
                if not (wanted and is_rolling(self._workload(gateway, wanted))):
                    self._rollouts.leave(gateway)
            raise
        finally:
            self._report_addresses(gateway)
            self._advance_rollouts()

    async def _remove(self, gateway: Ref, *collections: Collection) -> None:
        for collection in collections:
            ref = _ref(collection, gateway)
            if (actual := self._actual.get(ref)) and "deletionTimestamp" not in actual["metadata"]:
                # Only this version: another installation may just have taken the Gateway over.
                only = {"preconditions": {"resourceVersion": actual["metadata"]["resourceVersion"]}}
                await self._api.delete(collection.path(ref.namespace, ref.name), only)
                log.info("Deleted an object.", extra={"object": ref})

    async def _provision(self, gateway: Ref, wanted: ProxyDeployment) -> None:
        if not (wanted.accepted or any(_ref(it, gateway) in self._actual for it in WORKLOADS)):
            return
        pair = self._certificate(gateway, proxy_identity(gateway, wanted.gateway_uid))
        if workload := self._workload(gateway, wanted):
            wanted = within_limit_range(wanted, workload, self._pods.failure_of(workload))
        manifests = Manifests(gateway, wanted, self._options)
        token = drain_token(*(self._actual.get(_ref(it, gateway)) for it in (SECRETS, CONFIG_MAPS)))
        objects = manifests.all(pair, self._authority.bundle, token)
        if not wanted.accepted:  # its Pods stay, and still need a valid certificate
            await self._ensure(gateway, SECRETS, objects[SECRETS])
            return
        unwanted = [collection for collection in PROVISIONED if collection not in objects]
        self._hold_back(gateway, wanted, objects)
        await self._ensure_all(gateway, objects, manifests.initial(objects))
        workload = self._workload(gateway, wanted)
        if not available(workload):  # a Deployment serves until its successor, a DaemonSet, does
            unwanted = [collection for collection in unwanted if collection not in WORKLOADS]
        await self._remove(gateway, *unwanted)
        if workload and wanted.settings.daemon_set:
            if await self._pods.look_for_refusal(workload):
                self._queue.add_later(gateway, _EVENT_POLL_SECONDS)
        elif workload and (patch := rescaling(workload, wanted.settings, self._options)):
            await self._api.merge(DEPLOYMENTS.path(gateway.namespace, name_for(gateway)), patch)

    async def _ensure_all(
        self, gateway: Ref, objects: dict[Collection, Json], initial: dict[Collection, Json]
    ) -> None:
        """Writes a Gateway's objects.

        A refused workload does not hold up the Service, nor the reverse.
        """
        refusals = []
        for collection, manifest in objects.items():
            try:
                await self._ensure(gateway, collection, manifest, initial.get(collection))
            except ApiError as error:
                if collection in NEEDED_BY_PODS or error.status not in _REJECTED:
                    raise
                refusals.append(error)
        if refusals:
            raise refusals[0]

    def _hold_back(
        self, gateway: Ref, wanted: ProxyDeployment, objects: dict[Collection, Json]
    ) -> None:
        """Leaves out the objects that would replace the Pods, until it is this Gateway's turn."""
        kind, actual = workload_of(wanted), self._workload(gateway, wanted)
        is_healthy = bool(actual and available(actual) and not self._pods.failure_of(actual))
        revision = shared_revision(wanted, self._options)
        if is_healthy and self._gateways.awaits_discovery(gateway):
            self._queue.add_later(gateway, _DISCOVERY_POLL_SECONDS)
        elif workload := self._rollouts.pace(gateway, objects[kind], actual, revision, is_healthy):
            objects[kind] = workload
            return
        del objects[kind]
        if _ref(CONFIG_MAPS, gateway) in self._actual:
            del objects[CONFIG_MAPS]

    def _certificate(self, gateway: Ref, identity: str) -> KeyPair:
        authority = self._authority.current
        secret = self._actual.get(_ref(SECRETS, gateway))
        pair = pair_in(secret, pod.CERTIFICATE_FILE, pod.KEY_FILE)
        with contextlib.suppress(ValueError):
            certificate, _ = pair.load()
            is_right = authority.has_signed(certificate) and names_in(certificate) == [identity]
            if is_right and (remaining := seconds_until_due(certificate)) > 0:
                self._queue.add_later(gateway, remaining)
                return pair
        return authority.issue(identity, self._options.certificate_lifetime)

    async def _ensure(
        self, gateway: Ref, collection: Collection, manifest: Json, initial: Json | None = None
    ) -> None:
        """Creates or repairs one object.

        `initial` has the fields that a new object gets, and that are never repaired.
        """
        ref, wanted = _ref(collection, gateway), with_record(manifest)
        path, seen = collection.path(ref.namespace, ref.name), self._actual.get(ref)
        if seen and self._is_unedited(ref, seen) and has_fields(seen, wanted):
            return
        actual = seen or await self._api.find(path)
        if actual is None:
            new = patched(wanted, initial or {})
            result = await self._api.send("POST", collection.path(ref.namespace) + _STRICTLY, new)
        elif owner_of(actual) == gateway:
            result = await self._api.merge(path + _STRICTLY, repair_patch(actual, wanted))
        else:  # otherwise a tenant could overwrite it by choosing a Gateway's name
            message = f"{ref} exists and is not this Gateway's. Rename one of them."
            raise ApiError(message, HTTPStatus.FORBIDDEN)
        log.info("Wrote an object.", extra={"object": ref})
        self._checked_generations[ref] = result["metadata"].get("generation")
        if self._actual.get(ref) is seen:  # otherwise the watch delivered a newer version
            self._actual[ref], self._owners[ref] = result, gateway

    def _is_unedited(self, ref: Ref, actual: Json) -> bool:
        """Whether nobody else has edited the object since Ferrule wrote it.

        Only the generation reveals a field added to a list item, such as a container's env.
        """
        generation = actual["metadata"].get("generation")
        return bool(self._checked_generations.setdefault(ref, generation) == generation)


def _ref(collection: Collection, gateway: Ref) -> Ref:
    return Ref(collection.kind, gateway.namespace, name_for(gateway))
