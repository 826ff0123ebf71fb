package kcp

import (
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"
)

// Remaps maps prefixes of the URLs in a slice to those by which the shards are reached. It is the value of a flag.
type Remaps map[string]string

// Set takes FROM=TO.
func (r *Remaps) Set(value string) error {
	from, to, _ := strings.Cut(value, "=")
	from, to = strings.TrimRight(strings.TrimSpace(from), "/"), strings.TrimRight(strings.TrimSpace(to), "/")
	for _, prefix := range []string{from, to} {
		parsed, err := url.Parse(prefix)
		if err != nil || parsed.Scheme != "https" || parsed.Host == "" || parsed.User != nil || parsed.RawQuery != "" {
			return errors.New("it takes FROM=TO, each the start of an https URL, " +
				"as in https://kcp.example.com:443=https://shard.kcp.svc:6443")
		}
	}
	if earlier, given := (*r)[from]; given && earlier != to {
		return fmt.Errorf("%s is already mapped to %s", from, earlier)
	}
	if *r == nil {
		*r = Remaps{}
	}
	(*r)[from] = to
	return nil
}

// Values returns what [Remaps.Set] takes, in order.
func (r Remaps) Values() (values []string) {
	for _, from := range slices.Sorted(maps.Keys(r)) {
		values = append(values, from+"="+r[from])
	}
	return values
}

func (r Remaps) String() string { return strings.Join(r.Values(), ",") }

// Type names the value in a flag's help.
func (Remaps) Type() string { return "FROM=TO" }

// apply replaces the longest prefix that a URL has.
func (r Remaps) apply(listed string) string {
	longest := ""
	for from := range r {
		if strings.HasPrefix(listed, from) && len(from) > len(longest) {
			longest = from
		}
	}
	return r[longest] + listed[len(longest):]
}
