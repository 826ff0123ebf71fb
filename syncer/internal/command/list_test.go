package command

import (
	"path"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
)

func TestTenantsTextStaysTextInCSV(t *testing.T) {
	var text strings.Builder
	if err := itemsAsCSV(&text, []item{{Source: "=1+1", Cause: "\t@SUM(A1),\n\x1b[2J", Copy: "a-b"}}); err != nil {
		t.Fatal(err)
	}
	if want := `,,'=1+1,a-b,,,"' @SUM(A1),  [2J",`; !strings.Contains(text.String(), want) {
		t.Errorf("got %q", text.String())
	}
}

func TestMountedSecret(t *testing.T) {
	pod := corev1.PodSpec{Volumes: []corev1.Volume{{Name: "v"}, {Name: "other"}}}
	pod.Volumes[0].Secret = &corev1.SecretVolumeSource{SecretName: "s"}
	for want, mount := range map[string]corev1.VolumeMount{
		"s/kubeconfig": {Name: "v", MountPath: "/etc/kcp"},
		"s/admin":      {Name: "v", MountPath: "/etc/kcp/kubeconfig", SubPath: "admin"},
		"":             {Name: "v", MountPath: "/etc/k"},
	} {
		container := corev1.Container{VolumeMounts: []corev1.VolumeMount{mount, {Name: "other", MountPath: "/etc"}}}
		if got := path.Join(mountedSecret(pod, container, "/etc/kcp/kubeconfig")); got != want {
			t.Errorf("%v: got %s", mount, got)
		}
	}
}
