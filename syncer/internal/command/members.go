package command

import (
	"cmp"
	"context"
	"slices"

	"github.com/syncvisor/syncvisor/syncer/internal/apiserver"
	"github.com/syncvisor/syncvisor/syncer/internal/object"
	"github.com/syncvisor/syncvisor/syncer/internal/record"
)

// usesOf returns the uses of a primary, with up to limit members in place of each set.
func (a *agent) usesOf(
	ctx context.Context, source located, copied linkedCopy, limit int,
) (uses []record.Use, _ error) {
	for _, use := range copied.Record.Uses {
		if !use.IsHeader() {
			uses = append(uses, use)
			continue
		}
		members, err := a.members(ctx, source, use)
		if err != nil {
			return nil, err
		}
		uses = append(uses, members[:min(len(members), limit)]...)
	}
	return uses, nil
}

func (a *agent) members(ctx context.Context, source located, header record.Use) (members []record.Use, _ error) {
	originals, originalsErr := a.neighbours(ctx, source, header, header.Origin)
	copies, copiesErr := a.neighbours(ctx, source, header, header.Origin.Opposite())
	byOrigin := map[string]record.Use{}
	for _, original := range originals {
		header.Original.Name = original.Name
		byOrigin[header.OriginDigest(source.Tenant)] = header
	}
	for _, copied := range copies {
		rec, _ := record.Related(copied)
		use, found := byOrigin[rec.Origin]
		if found && slices.ContainsFunc(rec.Users, func(user record.User) bool { return user.Set == header.Set }) {
			use.Copy.Name = copied.Name
			members = append(members, use)
		}
	}
	return members, cmp.Or(originalsErr, copiesErr)
}

// neighbours lists the namespace of a use's object on one side.
func (a *agent) neighbours(
	ctx context.Context, source located, use record.Use, on object.Side,
) ([]*object.Object, error) {
	key := use.On(on).Key(on, source.Tenant)
	found, _, err := a.serverOn(on, source).List(ctx, apiserver.Query{
		Resource: use.On(on).GroupVersionResource(), Tenant: key.Tenant, Namespace: key.Namespace, MetadataOnly: true,
	}, "")
	return found, err
}

// fetch reads a use's object on one side.
func (a *agent) fetch(ctx context.Context, source located, use record.Use, on object.Side) (*object.Object, error) {
	return a.serverOn(on, source).Get(ctx, use.On(on).GroupVersionResource(), use.On(on).Key(on, source.Tenant))
}

func (a *agent) serverOn(side object.Side, source located) *apiserver.Server {
	if side == object.TenantSide {
		return source.endpoint
	}
	return a.Server
}
