// Package conformance runs Gateway API's conformance suite, unmodified. `make conformance`
// starts it inside the test cluster.
package conformance

import (
	"testing"

	"sigs.k8s.io/gateway-api/conformance"
)

func TestConformance(t *testing.T) {
	conformance.RunConformance(t)
}
