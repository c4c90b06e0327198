package ctrlplugin

import (
	"errors"
	"slices"

	"go.yaml.in/yaml/v3"
	rbacv1 "k8s.io/api/rbac/v1"
)

type role []rbacv1.PolicyRule

func readRole(manifests Manifests) (rules role, _ error) {
	files, err := filesOf("Role", manifests)
	if err != nil {
		return nil, err
	}
	var scopes []string
	err = eachDocument(files, []string{"ClusterRole", "Role"}, func(kind string, document *yaml.Node) error {
		var given rbacv1.ClusterRole
		if err := decodeStrictly(document, &given); err != nil {
			return err
		}
		if given.AggregationRule != nil {
			return errors.New("the rules of an aggregationRule are known only in a cluster; embed the roles that it gathers")
		}
		if scopes = append(scopes, kind+" "+given.Namespace); scopes[0] != scopes[len(scopes)-1] {
			return errors.New("it holds in other namespaces than the role before it, and a plugin's rights are the same in all its namespaces; join the rules in one role")
		}
		for _, rule := range given.Rules {
			// A plugin can ask for no such URL but those of discovery, which every user may.
			if len(rule.NonResourceURLs) == 0 {
				rules = append(rules, rule)
			}
		}
		return nil
	})
	return rules, err
}

// allows takes the name that a watch is limited to, if it is.
func (r role) allows(verb, group, resource, name string) bool {
	has := func(list []string, item string) bool {
		return slices.Contains(list, item) || slices.Contains(list, "*")
	}
	return slices.ContainsFunc(r, func(rule rbacv1.PolicyRule) bool {
		isNamed := len(rule.ResourceNames) == 0 || slices.Contains(rule.ResourceNames, name)
		return has(rule.Verbs, verb) && has(rule.APIGroups, group) && has(rule.Resources, resource) && isNamed
	})
}
