package berth

// A Member is a member cluster.
type Member struct {
	Name string
	// Ready says that all the caller's required member watches are synced there. If not, Reason says why.
	Ready  bool
	Reason string
}

// Members gives the member clusters. Like any read, this is a subscription. It needs allow.members
// in the plugin's settings.
func Members() ([]Member, error) {
	members, err := decoded[[]Member](hostCacheMembers())
	if err != nil {
		return nil, err
	}
	return *members, nil
}
