package e2e_test

import (
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/syncvisor/syncvisor/e2e/testbed"
)

// revoke lets open watches go on, as a server does.
func revoke(proxy *testbed.Proxy) {
	proxy.Intercept(func(_ testbed.Request, w http.ResponseWriter, r *http.Request, forward http.Handler) {
		if r.Header.Get("Authorization") == "Bearer "+proxy.Config.BearerToken {
			r.Header.Set("Authorization", "Bearer revoked")
		}
		forward.ServeHTTP(w, r)
	})
}

func awaitUnready(t *testing.T, agent *testbed.Agent, check string) {
	t.Helper()
	testbed.Eventually(t, func() error {
		answer, _ := agent.Probe("/readyz")
		return testbed.Unless(strings.Contains(answer, "[-]"+check), "/readyz says %s", answer)
	})
}

func TestRevokedTokenIsNoticedAndReplaced(t *testing.T) {
	s := newShop(t, setup{})
	s.barrier()
	for _, side := range []struct {
		name, check, path, token string
		proxy                    *testbed.Proxy
	}{
		{"service", "service-cluster", s.agent.ServiceKubeconfig, s.NewToken(), s.agent.Service},
		{"kcp", "kcp", s.agent.KCPKubeconfig, bed.KCP.AgentTokens[1], s.agent.KCP},
	} {
		revoke(side.proxy)
		awaitUnready(t, s.agent, side.check)
		s.agent.AwaitMetric(0, "syncvisor_connected", `"`+side.name+`"`)

		failures := strings.Count(s.agent.Log(), "Could not take over the kubeconfig")
		testbed.Must(t, os.WriteFile(side.path, []byte("clusters: ["), 0o600))
		testbed.Eventually(t, func() error {
			_, _ = s.agent.Probe("/readyz")
			return testbed.Unless(strings.Count(s.agent.Log(), "Could not take over the kubeconfig") > failures, "the file has not been read")
		})
		rotated := *side.proxy.Config
		rotated.BearerToken = side.token
		testbed.WriteKubeconfig(t, side.path, &rotated)
		s.agent.AwaitReady()
		s.barrier()
		expectAbsent(t, "the log", s.agent.Log(), side.token, side.proxy.Config.BearerToken)
	}
	s.definition.AwaitReady()
}

func TestStandbyTakesOverWithARotatedToken(t *testing.T) {
	p := newPair(t, setup{})
	rotated := *p.standby.Service.Config
	rotated.BearerToken = p.NewToken()
	testbed.WriteKubeconfig(t, p.standby.ServiceKubeconfig, &rotated)
	revoke(p.standby.Service)
	p.agent.Stop()
	p.barrier()
}
