package ctrlplugin

import (
	"fmt"

	jsoniter "github.com/json-iterator/go"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	kjson "k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// quick is over twice as fast as apimachinery's decoder, and client-go links it anyway.
var quick = jsoniter.Config{CaseSensitive: true}.Froze()

// shared gives the object, and says whether the memo holds it, so that it must not be changed.
func (i *informer) shared(text []byte, chance reuse) (object client.Object, isShared bool, err error) {
	memo := &i.cache.memo
	object, isOld := memo.find(i, text)
	if isShared = object != nil; !isShared {
		if object, err = i.decode(text); err != nil {
			return nil, false, err
		}
	}
	if isOld && len(text) <= memoBytes && (chance == likely || (chance == possible && (isShared || memo.meets(text)))) {
		memo.keep(i, text, object)
		isShared = true
	}
	return object, isShared, nil
}

// own gives an object that the caller may change.
func (i *informer) own(object client.Object, isShared bool) runtime.Object {
	var owned runtime.Object = object
	if isShared {
		owned = object.DeepCopyObject()
	}
	owned.GetObjectKind().SetGroupVersionKind(i.kind)
	return owned
}

func (i *informer) decode(text []byte) (object client.Object, err error) {
	switch i.form {
	case unstructuredForm:
		content := new(unstructured.Unstructured)
		object, err = content, kjson.Unmarshal(text, &content.Object)
	case metadataForm:
		object = new(metav1.PartialObjectMetadata)
		err = unmarshal(text, object)
		object.GetObjectKind().SetGroupVersionKind(i.kind)
	default:
		if object, err = newTyped(i.cache.options.Scheme, i.kind); err == nil {
			err = unmarshal(text, object)
		}
	}
	if err != nil {
		metadata := quick.Get(text, "metadata")
		key := client.ObjectKey{Namespace: metadata.Get("namespace").ToString(), Name: metadata.Get("name").ToString()}
		return nil, fmt.Errorf("cannot decode the %s %s: %w", i.kind.Kind, key, err)
	}
	if i.transform == nil {
		return object, nil
	}
	transformed, err := i.transform(object)
	if object, isObject := transformed.(client.Object); isObject || err != nil {
		return object, err
	}
	return nil, fmt.Errorf("the transform of %s gives %T, which is no object", i.kind.Kind, transformed)
}

// unmarshal leaves the last word to apimachinery, whose errors do not quote the object.
func unmarshal(text []byte, into any) error {
	if quick.Unmarshal(text, into) == nil {
		return nil
	}
	return kjson.Unmarshal(text, into)
}

func newTyped(scheme *runtime.Scheme, kind schema.GroupVersionKind) (client.Object, error) {
	made, err := scheme.New(kind)
	if object, isObject := made.(client.Object); isObject || err != nil {
		return object, err
	}
	return nil, fmt.Errorf("%T has no metadata", made)
}
