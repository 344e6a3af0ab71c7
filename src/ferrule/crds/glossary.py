"""What the fields that many types share mean, for those with no description of their own."""

GLOSSARY = {
    "spec": "What is asked for.",
    "group": "The API group of the object referred to. Empty for the core group.",
    "kind": "The kind of the object referred to.",
    "name": "The name of the object referred to.",
    "namespace": "The namespace of the object referred to. By default, this object's.",
    "sectionName": "One part of the object referred to: a listener, a rule or a named port.",
    "port": "A port of the object referred to.",
    "targetRefs": "The objects that this applies to.",
    "backendRef": "The server to call.",
    "from": "The object whose connections this is about. By default, all of this namespace's.",
    # Proxies
    "replicas": "How many proxies to run.",
    "image": "The Envoy image to run.",
    "serviceType": "The type of the proxies' Service.",
    "requests": "What the container is guaranteed, by resource.",
    "limits": "The most that the container may use, by resource.",
    # TLS
    "mode": "TLS, or None for plaintext.",
    "validation": "How the server's certificate is verified.",
    "hostname": "A DNS name that the server's certificate must have.",
    "uri": "A URI that the server's certificate must have, such as a SPIFFE ID.",
    "caCertificateRefs": "ConfigMaps or Secrets whose `ca.crt` holds the CAs to trust.",
    "caCertificates": "The CAs to trust, as PEM.",
    "wellKnownCACertificates": "A named set of CAs to trust, such as System.",
    "subjectAltNames": "Names of which the certificate must have one.",
    "clientCertificateRef": "A TLS Secret with the certificate to present to the server.",
    # Status
    "status": "What the controller found.",
    "ancestors": "The status under each object through which this takes effect.",
    "ancestorRef": "The object that this entry is about, usually a Gateway.",
    "controllerName": "The controller that wrote this entry.",
    "conditions": "Whether this is in force, and if not, why.",
    "type": "Which kind of entry this is.",
    "reason": "The cause, in one word.",
    "message": "The cause, and what to do about it.",
}
