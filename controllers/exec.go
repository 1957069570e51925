package controllers

import (
	"context"
	"fmt"
	"net/http"
	"strings"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes/scheme"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/remotecommand"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"holdfast.dev/holdfast/api/v1alpha1"
	"holdfast.dev/holdfast/internal/engine"
)

// mostOutput bounds what is kept of each stream of a command.
const mostOutput = 256 << 10

// shell runs commands in pods.
type shell struct {
	config *rest.Config
	core   rest.Interface
}

func newShell(config *rest.Config, httpClient *http.Client) (shell, error) {
	core, err := coreclient.NewForConfigAndClient(config, httpClient)
	if err != nil {
		return shell{}, err
	}
	return shell{config, core.RESTClient()}, nil
}

// in returns what runs a command in the database container of a pod.
func (s shell) in(pod client.ObjectKey) engine.Exec {
	return func(ctx context.Context, command []string) (string, error) {
		url := s.core.Get().Namespace(pod.Namespace).Resource("pods").Name(pod.Name).SubResource("exec").VersionedParams(&corev1.PodExecOptions{
			Container: v1alpha1.DatabaseContainer, Command: command, Stdout: true, Stderr: true,
		}, scheme.ParameterCodec).URL()
		executor, err := remotecommand.NewWebSocketExecutor(s.config, http.MethodGet, url.String())
		if err != nil {
			return "", err
		}
		ctx = logr.NewContext(ctx, logr.Discard()) // the library logs each stream that is cut short
		var stdout, stderr capped
		if err := executor.StreamWithContext(ctx, remotecommand.StreamOptions{Stdout: &stdout, Stderr: &stderr}); ctx.Err() != nil {
			return "", ctx.Err() // the streams may still be written to
		} else if err != nil && stderr.text.Len() > 0 {
			return "", fmt.Errorf("%.300s", lastLines(stderr.text.String()))
		} else if err != nil {
			return "", err
		}
		return stdout.text.String(), nil
	}
}

// capped drops what comes after mostOutput.
type capped struct{ text strings.Builder }

func (c *capped) Write(data []byte) (int, error) {
	c.text.Write(data[:min(len(data), mostOutput-c.text.Len())])
	return len(data), nil
}
