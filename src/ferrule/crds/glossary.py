"""What the fields that many types share mean, for those with no description of their own."""

GLOSSARY = {
    "spec": "What is asked for.",
    "group": "The API group of the object referred to. Empty for the core group.",
    "kind": "The kind of the object referred to.",
    "name": "The name of the object referred to.",
    "namespace": "The namespace of the object referred to. By default, this object's.",
    "sectionName": "One part of the object referred to: a listener, a rule or a named port.",
    "port": "A port of the object referred to.",
    "backendRef": "The server to call.",
    "from": "The object, in this namespace, whose hops this is about. By default, all of them.",
    # Proxies
    "requests": "What the container is guaranteed, by resource.",
    "limits": "The most that the container may use, by resource.",
    # TLS
    "mode": "TLS, or None for plaintext.",
    "validation": "How the server's certificate is verified.",
    "caCertificateRefs": "ConfigMaps or Secrets whose `ca.crt` holds the CAs to trust.",
    "caCertificates": "The CAs to trust, as PEM.",
    "subjectAltNames": "Names of which the certificate must have one.",
    "clientCertificateRef": "A Secret with `tls.crt` and `tls.key`, to present to the server.",
    # Status
    "status": "What the controller found.",
    "ancestors": "The status under each object through which this takes effect.",
    "ancestorRef": "The object that this entry is about, usually a Gateway.",
    "controllerName": "The controller that wrote this entry.",
    "conditions": "Whether this is in force, and if not, why.",
    "type": "What the condition is about, such as Accepted.",
    "reason": "The cause, in one word.",
    "message": "The cause, and what to do about it.",
}
