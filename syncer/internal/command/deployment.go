package command

import (
	"context"
	"errors"
	"path"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"

	"github.com/syncvisor/syncvisor/syncer/internal/apiserver"
	"github.com/syncvisor/syncvisor/syncer/internal/failure"
	"github.com/syncvisor/syncvisor/syncer/internal/object"
	"github.com/syncvisor/syncvisor/syncer/internal/tenancy/cluster"
)

// This file reads an agent's flags from its Deployment.

func (a *agent) deployed(ctx context.Context) (setups []*setup, _ error) {
	all, _, err := a.List(ctx, apiserver.Query{Resource: deployments, Namespace: a.namespace}, "Deployment")
	for _, found := range all {
		var deployment appsv1.Deployment
		if err := found.Into(&deployment); err != nil {
			return nil, err
		}
		pod := deployment.Spec.Template.Spec
		for _, container := range pod.Containers {
			s := parseSetup("the Deployment "+found.String(), found.Namespace, argumentsOf(container, found.Namespace))
			if s == nil {
				continue
			}
			s.loadKCP = func(ctx context.Context) (*rest.Config, error) {
				name, key := mountedSecret(pod, container, s.kcpKubeconfig)
				return a.kubeconfigIn(ctx, object.Key{Namespace: found.Namespace, Name: name}, key)
			}
			setups = append(setups, s)
		}
	}
	return setups, err
}

// argumentsOf expands the variables whose value the Deployment itself shows.
func argumentsOf(container corev1.Container, namespace string) []string {
	var values []string
	for _, variable := range container.Env {
		from := variable.ValueFrom
		if from != nil && from.FieldRef != nil && from.FieldRef.FieldPath == "metadata.namespace" {
			variable.Value, from = namespace, nil
		}
		if from == nil {
			values = append(values, "$("+variable.Name+")", variable.Value)
		}
	}
	arguments := slices.Concat(container.Command, container.Args)
	for i, argument := range arguments {
		arguments[i] = strings.NewReplacer(values...).Replace(argument)
	}
	return arguments
}

// mountedSecret returns the Secret and the key that a container has at a path, or "".
func mountedSecret(pod corev1.PodSpec, container corev1.Container, file string) (name, key string) {
	for _, mount := range container.VolumeMounts {
		rest, within := strings.CutPrefix(path.Clean(file)+"/", path.Clean(mount.MountPath)+"/")
		i := slices.IndexFunc(pod.Volumes, func(volume corev1.Volume) bool { return volume.Name == mount.Name })
		if !within || i < 0 || pod.Volumes[i].Secret == nil {
			continue
		}
		secret, key := pod.Volumes[i].Secret, path.Join(mount.SubPath, rest)
		if i := slices.IndexFunc(secret.Items, func(item corev1.KeyToPath) bool { return item.Path == key }); i >= 0 {
			key = secret.Items[i].Key
		}
		return secret.SecretName, key
	}
	return "", ""
}

// kubeconfigIn takes nothing that would read a file or run a program on the user's machine.
func (a *agent) kubeconfigIn(ctx context.Context, at object.Key, key string) (*rest.Config, error) {
	if at.Name == "" {
		return nil, errors.New("it is not mounted from a Secret")
	}
	var secret corev1.Secret
	found, err := a.Get(ctx, object.Secrets, at)
	if err == nil {
		err = found.Into(&secret)
	}
	if err != nil {
		return nil, err
	}
	config, err := cluster.ParseKubeconfig(secret.Data[key])
	return config, failure.Wrap(err, "the key %s of the Secret %s", key, at)
}
