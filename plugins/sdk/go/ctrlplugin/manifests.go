package ctrlplugin

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	kjson "sigs.k8s.io/json"
)

type file struct {
	// place names it in an error.
	place string
	text  []byte
}

// filesOf takes the value of the Operator's field with that name.
func filesOf(field string, manifests Manifests) (files []file, _ error) {
	field = "Operator." + field
	switch given := manifests.(type) {
	case nil:
		return nil, nil
	case string:
		return []file{{field, []byte(given)}}, nil
	case []byte:
		return []file{{field, given}}, nil
	case fs.FS:
		err := fs.WalkDir(given, ".", func(name string, entry fs.DirEntry, err error) error {
			if extension := path.Ext(name); err != nil || entry.IsDir() || (extension != ".yaml" && extension != ".yml") {
				return err
			}
			text, err := fs.ReadFile(given, name)
			files = append(files, file{field + ": " + name, text})
			return err
		})
		if err == nil && len(files) == 0 {
			err = fmt.Errorf("%s has no .yaml file; check its go:embed line", field)
		}
		return files, err
	}
	return nil, fmt.Errorf("%s is a %T; give a string, a []byte or an embed.FS", field, manifests)
}

// eachDocument visits the documents, which must be of these kinds, and puts the place before an error.
func eachDocument(files []file, kinds []string, visit func(kind string, document *yaml.Node) error) error {
	for _, file := range files {
		found := 0
		for decoder := yaml.NewDecoder(bytes.NewReader(file.text)); ; {
			var document yaml.Node
			if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
				break
			} else if err != nil {
				return fmt.Errorf("%s: %w", file.place, err)
			}
			root := document.Content[0]
			if root.Tag == "!!null" {
				continue
			}
			var head struct{ Kind string }
			err := fmt.Errorf("expected a %s; embed only the files that have those", strings.Join(kinds, " or a "))
			if root.Decode(&head) == nil && slices.Contains(kinds, head.Kind) {
				err = visit(head.Kind, root)
			}
			if found++; err != nil {
				return fmt.Errorf("%s: line %d: %w", file.place, root.Line, err)
			}
		}
		if found == 0 {
			return fmt.Errorf("%s is empty; check its go:embed line, and that the manifests are generated", file.place)
		}
	}
	return nil
}

// decodeStrictly reads a document as an API server would, which refuses unknown fields.
func decodeStrictly(document *yaml.Node, into any) error {
	var content map[string]any
	if err := document.Decode(&content); err != nil {
		return err
	}
	text, err := json.Marshal(content)
	if err != nil {
		return err
	}
	faults, err := kjson.UnmarshalStrict(text, into)
	return errors.Join(append(faults, err)...)
}
