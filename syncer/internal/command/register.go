package command

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/syncvisor/syncvisor/apis/syncagent/v1alpha1"
	"github.com/syncvisor/syncvisor/syncer/internal/apiserver"
	"github.com/syncvisor/syncvisor/syncer/internal/tenancy/cluster"
)

const defaultTokenLife = 365 * 24 * time.Hour

type registering struct {
	kubeconfig, context, server, account string
	duration                             time.Duration
	secretOnly                           bool
}

func newRegister() *cobra.Command {
	var (
		r      registering
		output format
	)
	command := &cobra.Command{
		Use:   "register NAME",
		Short: "Print the Secret and the TenantCluster for a cluster that has applied the output of join",
		Long: "The tenant's administrator runs it, against their own cluster. " +
			"The output holds the account's token, and is for the provider to apply.",
		Example: "  syncvisor register acme --tenant-kubeconfig acme.kubeconfig > acme.yaml",
		Args:    cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, names []string) error {
			manifests, err := r.run(command, names[0])
			if err != nil {
				return err
			}
			if r.secretOnly {
				manifests = manifests[:1]
			}
			return output.printManifests(command, manifests)
		},
	}
	flags := command.Flags()
	flags.StringVar(&r.kubeconfig, "tenant-kubeconfig", "", "an administrator's kubeconfig for the tenant's cluster "+
		"(default as for kubectl)")
	flags.StringVar(&r.context, "context", "", "context to use in it")
	flags.StringVar(&r.server, "server", "", "URL at which the agent reaches the cluster (default that of the kubeconfig)")
	flags.StringVar(&r.account, "account", "", "the ServiceAccount to use, if several providers call the cluster NAME")
	flags.BoolVar(&r.secretOnly, "secret-only", false, "leave the TenantCluster out, to rotate the credentials")
	flags.DurationVar(&r.duration, "duration", 0, "ask for a token that expires, such as after 720h")
	output.register(command)
	return command
}

func (r *registering) run(command *cobra.Command, name string) ([]runtime.Object, error) {
	ctx := command.Context()
	if r.server != "" && !strings.HasPrefix(r.server, "https://") {
		return nil, errors.New("--server must be a URL that starts with https://")
	}
	config, err := apiserver.LoadKubeconfig(r.kubeconfig, r.context, false)
	if err == nil {
		err = rest.LoadTLSFiles(config)
	}
	var client *corev1client.CoreV1Client
	if err == nil {
		client, err = corev1client.NewForConfig(config)
	}
	if err != nil {
		return nil, fmt.Errorf("--tenant-kubeconfig: %w", err)
	}

	account, registration, err := r.findAccount(ctx, client, name)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", config.Host, err)
	}
	system, err := client.Namespaces().Get(ctx, metav1.NamespaceSystem, metav1.GetOptions{})
	if err != nil {
		return nil, fmt.Errorf("find out the cluster's ID: %w", err)
	}
	token, err := r.token(command, client, account)
	if err != nil {
		return nil, fmt.Errorf("get a token for the account: %w", err)
	}

	kubeconfig, err := clientcmd.Write(clientcmdapi.Config{
		CurrentContext: name, Contexts: map[string]*clientcmdapi.Context{name: {Cluster: name, AuthInfo: name}},
		AuthInfos: map[string]*clientcmdapi.AuthInfo{name: {Token: token}},
		Clusters: map[string]*clientcmdapi.Cluster{name: {
			Server: cmp.Or(r.server, config.Host), CertificateAuthorityData: config.CAData,
			TLSServerName: config.ServerName, InsecureSkipTLSVerify: config.Insecure,
		}},
	})
	if err == nil {
		_, err = cluster.ParseKubeconfig(kubeconfig)
	}
	if err != nil {
		return nil, fmt.Errorf("the agent would refuse the kubeconfig: %w", err)
	}

	registration.Spec.ClusterID = string(system.UID)
	reference := registration.Spec.KubeconfigSecretRef
	return []runtime.Object{&corev1.Secret{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "Secret"},
		ObjectMeta: metav1.ObjectMeta{Namespace: registration.Namespace, Name: reference.Name},
		Data:       map[string][]byte{reference.Key: kubeconfig},
	}, registration}, nil
}

func (r *registering) findAccount(
	ctx context.Context, client *corev1client.CoreV1Client, name string,
) (account string, registration *v1alpha1.TenantCluster, _ error) {
	options := metav1.ListOptions{LabelSelector: cluster.AccountLabel + "=" + name}
	if r.account != "" {
		options.FieldSelector = "metadata.name=" + r.account
	}
	found, err := client.ServiceAccounts(cluster.AccountNamespace).List(ctx, options)
	switch {
	case err != nil:
		return "", nil, err
	case len(found.Items) == 0 && r.account != "":
		return "", nil, fmt.Errorf("--account: the namespace %s has no account %s for %s",
			cluster.AccountNamespace, r.account, name)
	case len(found.Items) == 0:
		return "", nil, fmt.Errorf("the cluster has no account for %s; apply the output of syncvisor join %[1]s to it", name)
	case len(found.Items) > 1:
		return "", nil, fmt.Errorf("the accounts %s and %s in the namespace %s are both for %s; choose with --account",
			found.Items[0].Name, found.Items[1].Name, cluster.AccountNamespace, name)
	}
	err = json.Unmarshal([]byte(found.Items[0].Annotations[cluster.AccountAnnotation]), &registration)
	if err != nil || registration == nil || registration.Name != name {
		return "", nil, errors.New("the account has been edited; apply the output of syncvisor join again")
	}
	return found.Items[0].Name, registration, nil
}

// token prefers the one in the account's Secret, which lasts. Some clusters cut a requested one short to a day.
func (r *registering) token(command *cobra.Command, client *corev1client.CoreV1Client, account string) (string, error) {
	ctx := command.Context()
	secret, err := client.Secrets(cluster.AccountNamespace).Get(ctx, account, metav1.GetOptions{})
	if err == nil && r.duration == 0 && len(secret.Data[corev1.ServiceAccountTokenKey]) > 0 {
		return string(secret.Data[corev1.ServiceAccountTokenKey]), nil
	}
	request := &authenticationv1.TokenRequest{}
	request.Spec.ExpirationSeconds = new(int64(cmp.Or(r.duration, defaultTokenLife).Seconds()))
	issued, err := client.ServiceAccounts(cluster.AccountNamespace).
		CreateToken(ctx, account, request, metav1.CreateOptions{})
	if err != nil {
		return "", err
	}
	command.PrintErrf("The token expires at %s. Run this again before then.\n",
		issued.Status.ExpirationTimestamp.UTC().Format(time.RFC3339))
	return issued.Status.Token, nil
}
