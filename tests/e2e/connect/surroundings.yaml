# Where kubectl and Berth must do the same. world.rs and pki.sh make what is named here.
#
# Each case starts from a kubeconfig ~/config, in KUBECONFIG, with the administrator's token.
#   config, cluster, context   set fields of it
#   user                       replaces its user
#   serving: NAME              has the API server show pki/servers/NAME.crt, and trusts pki/root.crt
#   files, env, flags          are in the home (`-> X` is a link), in the environment, and on the command line
# Both must then read as the user `is` (admin) `in` a namespace (default), `via` these proxies (none).
# Or both fail, and Berth says the words of `refused`.

# Finding the file
the usual file: {}
the file in the home: {env: {KUBECONFIG: ""}, files: {.kube/config: "-> config", .kube/pki: "-> pki"}}
the flag before the variable: {env: {KUBECONFIG: /nowhere}, flags: --kubeconfig ~/config}
an empty flag: {flags: "--context ''"}
a missing file in the flag: {flags: --kubeconfig ~/gone, refused: No such file}
missing and empty items in the list: {env: {KUBECONFIG: ":{{dir}}/gone::{{dir}}/config:/dev/null:"}}
only missing files: {env: {KUBECONFIG: "{{dir}}/gone"}, refused: No such file}
a directory in the list: {env: {KUBECONFIG: "{{dir}}/pki:{{dir}}/config"}, refused: directory}
a pipe:
  cluster: {certificate-authority: "{{dir}}/pki/api.crt"}
  flags: --kubeconfig <(cat ~/config)

# Merging
an empty current context in the first file:
  env: &two {KUBECONFIG: "{{dir}}/first/config:{{dir}}/config"}
  files: {first/config: "current-context: \"\"\nclusters: null\nusers: []\npreferences: {}"}
an empty first file: {env: *two, files: {first/config: ""}}
the first file's user, whole, with its own paths:
  env: *two
  files: {first/config: "users: [{name: a, user: {tokenFile: ./token}}]", first/token: "{{robot}}\n"}
  is: robot
the first file's context, of the second file's cluster:
  env: *two
  files: {first/config: "current-context: b\ncontexts: [{name: b, context: {cluster: a, user: a, namespace: team}}]"}
  in: team
the context of the flag:
  env: *two
  files: {first/config: "contexts: [{name: b, context: {cluster: a, user: a, namespace: team}}]"}
  flags: --context b
  in: team
broken entries that are not in use:
  env: *two
  files:
    first/config: |
      clusters: [{name: b}, {name: c, cluster: {server: "::", certificate-authority: gone}}]
      contexts: [{name: b, context: {cluster: gone}}, {name: c, context: null}]
      users: [{name: b, user: {exec: {}, auth-provider: {name: gcp}}}, {name: c}]
a file that is no YAML beside a good one: {env: *two, files: {first/config: "a: [b"}, refused: first/config}
a file of another kind: {config: {kind: Secret}, refused: "kind: expected Config"}
a name used twice: {env: *two, files: {first/config: "users: [{name: b}, {name: b}]"}, refused: "users[1].name"}

# Fields
no kind and no version: {config: {kind: null, apiVersion: ""}}
unknown fields: {config: {colour: blue}, cluster: {colour: [1], disable-compression: true}}
empty fields:
  context: {namespace: ""}
  cluster: {proxy-url: "", tls-server-name: "", certificate-authority-data: ""}
  user: {token: "{{admin}}", tokenFile: "", client-certificate: "", client-key-data: "", as: "", username: "", exec: null}
a number for a namespace: {context: {namespace: 7}, refused: put the value in quotes}
no current context: {config: {current-context: ""}, refused: no current-context}
a context that is not there: {config: {current-context: b}, refused: no context is named "b"}
a cluster that is not there: {context: {cluster: b}, refused: no cluster is named "b"}
YAML with anchors, a repeated key and a second document:
  files:
    config: |
      usual: &usual {server: "https://127.0.0.1:6443"}
      current-context: b
      current-context: a
      clusters: [{name: a, cluster: {<<: *usual, insecure-skip-tls-verify: yes}}]
      contexts: [{name: a, context: {cluster: a, user: a}}]
      users: [{name: a, user: {token: "{{admin}}"}}]
      ---
      current-context: c

# In a Pod
a Pod:
  env: &pod {KUBECONFIG: "", KUBERNETES_SERVICE_HOST: 127.0.0.1, KUBERNETES_SERVICE_PORT: "6443"}
  files: &account {pod/token: "{{robot}}", pod/ca.crt: "-> pki/api.crt", pod/namespace: "team\n"}
  is: robot
  in: team
a Pod with POD_NAMESPACE: {env: {<<: *pod, POD_NAMESPACE: default}, files: *account, is: robot}
a Pod whose KUBECONFIG is missing: {env: {<<: *pod, KUBECONFIG: /gone}, files: *account, is: robot, in: team}
a Pod with a kubeconfig: {env: {<<: *pod, KUBECONFIG: "{{dir}}/config"}, files: *account, in: team}
a Pod whose kubeconfig has only a namespace:
  env: {<<: *pod, KUBECONFIG: "{{dir}}/config"}
  files: *account
  context: {cluster: "", user: "", namespace: default}
  is: robot
a Pod with no token: {env: *pod, refused: no cluster found}
KUBERNETES_MASTER: {env: {KUBECONFIG: "", KUBERNETES_MASTER: "http://127.0.0.1:8001"}}

# The server
a slash and capitals: {cluster: {server: "HTTPS://LocalHost:6443/"}}
no scheme, for a port with TLS: {cluster: {server: "127.0.0.1:6443"}, refused: ""}
no scheme, for kubectl proxy: {cluster: {server: "localhost:8001"}, user: {}}
no server: {cluster: {server: ""}, refused: expected a url}
a space in the server: {cluster: {server: "https://127.0.0.1 :6443"}, refused: expected a url}
a password for kubectl proxy: {cluster: {server: "http://127.0.0.1:8001"}, user: &password {username: me, password: p@ss}}
another's token for kubectl proxy: {cluster: {server: "http://127.0.0.1:8001"}, user: {token: "{{robot}}"}}
a path, and TLS 1.2: {serving: p-256, cluster: &gateway {server: "https://127.0.0.1:8443/k8s/c-1/"}}
a password for a gateway: {serving: "2048", cluster: *gateway, user: *password, is: robot}
a password in the URL: {serving: ed25519, cluster: {server: "https://me:p%40ss@127.0.0.1:8443/k8s/c-1"}, is: robot}
TLS 1.2 with P-521: {serving: p-521, cluster: *gateway}
TLS 1.2 with a short RSA key: {serving: "1024", cluster: *gateway}
no HTTP/2: {env: {DISABLE_HTTP2: "1"}}

# Whom to trust
authorities as data, in lines: {cluster: {certificate-authority: null, certificate-authority-data: "{{lines api.crt}}"}}
authorities as data and as a file: {cluster: {certificate-authority-data: "{{base64 api.crt}}"}, refused: is set too}
authorities as data that is not base64:
  cluster: {certificate-authority: null, certificate-authority-data: "{{text api.crt}}"}
  refused: base64
a missing file of authorities: {cluster: {certificate-authority: gone.crt}, refused: gone.crt}
authorities in DER: {serving: p-256, cluster: {certificate-authority: pki/root.der}, refused: in PEM}
a bundle with notes, a broken block, a key and a namesake: {serving: p-256, cluster: {certificate-authority: pki/bundle.crt}}
an indented authority: {serving: p-256, cluster: {certificate-authority: pki/indented.crt}, refused: unknown authority}
another authority: {serving: p-256, cluster: {certificate-authority: pki/stranger.crt}, refused: unknown authority}
a namesake of the authority: {serving: p-256, cluster: {certificate-authority: pki/twin.crt}, refused: no good signature}
no verification: {serving: expired, cluster: {certificate-authority: null, insecure-skip-tls-verify: true}}
no verification, and an odd name: {cluster: {certificate-authority: null, insecure-skip-tls-verify: true, tls-server-name: "a:6443"}}
no verification, and authorities: {cluster: {insecure-skip-tls-verify: true}, refused: is set too}
the system's authorities: {serving: p-256, cluster: &system {certificate-authority: null}, refused: unknown authority}
SSL_CERT_FILE: {serving: p-256, cluster: *system, env: &bundle {SSL_CERT_FILE: "{{dir}}/pki/root.crt"}}
SSL_CERT_DIR: {serving: p-256, cluster: *system, env: {SSL_CERT_DIR: "/gone:{{dir}}/pki/directory"}}
an empty file of authorities: {serving: p-256, cluster: {certificate-authority: /dev/null}, env: *bundle}
the system's authorities beside the file's:
  serving: p-256
  cluster: {certificate-authority: pki/stranger.crt}
  env: *bundle
  refused: unknown authority

# The server's certificate
a server with P-384: {serving: p-384}
a server with P-521: {serving: p-521}
a server with Ed25519: {serving: ed25519}
a server with a short RSA key: {serving: "1024"}
a server that is its own authority: {serving: self-signed, cluster: {certificate-authority: pki/servers/self-signed.crt}}
a server that is its own authority, and unknown: {serving: self-signed, refused: unknown authority}
a trusted certificate of an unknown authority: {serving: no-chain, cluster: {certificate-authority: pki/servers/no-chain.crt}}
a trusted certificate that has expired: {serving: expired, cluster: {certificate-authority: pki/servers/expired.crt}, refused: expired at}
an expired server: {serving: expired, refused: expired at 2021}
a server of the future: {serving: future, refused: not valid before}
a certificate for clients: {serving: for-clients, refused: not for servers}
a certificate for any use: {serving: any-usage}
an unknown critical extension: {serving: critical, refused: critical extension}
a signature with SHA-1: {serving: sha1, refused: SHA-1}
a signature with SHA-512: {serving: sha512}
a signature with RSA-PSS: {serving: pss, cluster: {certificate-authority: pki/rsa-root.crt}}
only a common name: {serving: common-name, refused: is not for common-name.test}
a wildcard: {serving: wildcard}
another host's certificate: {cluster: {server: "https://192.0.2.1:6443"}, refused: "not for 192.0.2.1, but for [127.0.0.1, localhost]"}
an address as the server's name: {cluster: {server: "https://192.0.2.1:6443", tls-server-name: 127.0.0.1}}
an intermediate: {serving: intermediate}
an intermediate that is not sent: {serving: no-chain, refused: unknown authority}
an intermediate as the root: {serving: no-chain, cluster: {certificate-authority: pki/intermediate.crt}}
an intermediate that is no authority: {serving: not-authority, refused: may not sign}
an intermediate of version 1: {serving: v1-intermediate, refused: may not sign}
an intermediate that may not sign: {serving: no-cert-sign, refused: may not sign}
an intermediate for clients: {serving: client-authority, refused: not for servers}
a permitted name: {serving: permitted}
a name that is not permitted: {serving: not-permitted, refused: may not vouch}
an excluded name: {serving: excluded, refused: may not vouch}
a malformed exclusion: {serving: void-exclusion, refused: cannot be parsed}
an exclusion with an odd mask: {serving: odd-mask, refused: cannot be parsed}
a permitted mailbox and URI: {serving: mixed}
a mailbox that is not permitted: {serving: other-mailbox, refused: may not vouch}
a URI that cannot be judged: {serving: uri-of-address, refused: may not vouch}
a name that cannot be judged: {serving: empty-label, refused: may not vouch}
an empty list of uses: {serving: no-usage}
a chain that is too long: {serving: too-deep, refused: more authorities below}
a root of version 1: {serving: v1-root, cluster: {certificate-authority: pki/v1-root.crt}}
a root with a short RSA key: {serving: short-root, cluster: {certificate-authority: pki/short-root.crt}}
an expired root: {serving: expired-root, cluster: {certificate-authority: pki/expired-root.crt}, refused: expired at}
a root that is no authority: {serving: leaf-root, cluster: {certificate-authority: pki/leaf-root.crt}, refused: may not sign}

# The client's certificate
a client of version 1, as MicroK8s has:
  user: {client-certificate-data: "{{base64 clients/microk8s.crt}}", client-key-data: "{{base64 clients/pkcs1.key}}"}
  is: microk8s
a client with P-384: {user: {client-certificate: pki/clients/p-384.crt, client-key: pki/clients/p-384.key}, is: p-384}
a client with P-521: {user: {client-certificate: pki/clients/p-521.crt, client-key: pki/clients/p-521.key}, is: p-521}
a client with Ed25519: {user: {client-certificate: pki/clients/ed25519.crt, client-key: pki/clients/ed25519.key}, is: ed25519}
a client with a short RSA key: {user: {client-certificate: pki/clients/1024.crt, client-key: pki/clients/1024.key}, is: "1024"}
a key after its parameters: {user: &alice {client-certificate: pki/clients/p-256.crt, client-key: pki/clients/sec1.key}, is: p-256}
a key with the wrong label: {user: {client-certificate: pki/clients/2048.crt, client-key: pki/clients/mislabelled.key}, is: "2048"}
a certificate and its key in one file from Windows: {user: {client-certificate: pki/clients/both.pem, client-key: pki/clients/both.pem}, is: p-256}
a client with an intermediate: {user: {client-certificate: pki/clients/chained.crt, client-key: pki/clients/chained.key}, is: chained}
an expired client: {user: {client-certificate: pki/clients/expired.crt, client-key: pki/clients/expired.key}, refused: Unauthorized}
an encrypted key: {user: {<<: *alice, client-key: pki/clients/encrypted.key}, refused: is encrypted}
another's key: {user: {<<: *alice, client-key: pki/clients/p-384.key}, refused: not the key of}
a certificate with no key: {user: {<<: *alice, client-key: "", token: "{{admin}}"}, refused: needs a client-key}
a key with no certificate: {user: {client-key: gone.key, token: "{{admin}}"}}
a certificate and a token: {user: {<<: *alice, token: "{{admin}}"}, is: p-256}

# Tokens and impersonation
a token file before a token: {user: {token: "{{admin}}", tokenFile: token}, files: {token: " {{robot}}\r\n"}, is: robot}
a missing token file beside a token: {user: {token: "{{admin}}", tokenFile: gone}}
a missing token file: {user: {tokenFile: gone}, refused: gone}
an empty token file: {user: {tokenFile: pki/empty}, refused: is empty}
a wrong token: {user: {token: wrong}, refused: Unauthorized}
a token and a password: {user: {<<: *password, token: "{{admin}}"}, refused: is set too}
impersonation:
  user: {token: "{{admin}}", as: zoë, as-uid: "7", as-groups: [a, b], as-user-extra: {corp.test/team: [c, d]}}
  is: "admin as {extra:{corp.test/team:[c,d]},groups:[a,b,system:authenticated],uid:7,username:zoë}"
impersonation through kubectl proxy:
  cluster: {server: "http://127.0.0.1:8001"}
  user: {as: bob}
  is: "admin as {groups:[system:authenticated],username:bob}"
groups with nobody to impersonate: {user: {token: "{{admin}}", as-groups: [a]}, refused: needs `as`}

# Credential helpers
a helper beside the kubeconfig:
  user: {exec: &helper {apiVersion: client.authentication.k8s.io/v1, command: bin/helper, interactiveMode: IfAvailable, args: ['"token": "{{robot}}"']}}
  files: &prints
    bin/helper: |
      #!/bin/sh
      printf '{\n\t"apiVersion": "client.authentication.k8s.io/%s", "kind": "ExecCredential", "status": {%s}\n}' "${VERSION:-v1}" "$1"
  is: robot
a helper on PATH, with a PATH of its own:
  user: {exec: {<<: *helper, command: helper, env: [{name: PATH, value: /gone}]}}
  env: {PATH: "{{dir}}/bin:$PATH"}
  files: *prints
  is: robot
a helper of v1beta1:
  user: {exec: {<<: *helper, apiVersion: client.authentication.k8s.io/v1beta1, interactiveMode: null, env: [{name: VERSION, value: v1beta1}]}}
  files: *prints
  is: robot
a helper that gives a certificate:
  user: {exec: {<<: *helper, args: ['"clientCertificateData": "{{quoted clients/microk8s.crt}}", "clientKeyData": "{{quoted clients/2048.key}}"']}}
  files: *prints
  is: microk8s
a helper whose token has expired by our clock:
  user: {exec: {<<: *helper, args: ['"token": "{{robot}}", "expirationTimestamp": "2020-01-01T01:00:00.5+01:00"']}}
  files: *prints
  is: robot
a helper whose token never expires:
  user: {exec: {<<: *helper, args: ['"token": "{{robot}}", "expirationTimestamp": "9999-12-31T23:59:59Z"']}}
  files: *prints
  is: robot
a helper that prints YAML, and is told of the cluster:
  cluster: {tls-server-name: localhost, extensions: [{name: client.authentication.k8s.io/exec, extension: {audience: ours}}]}
  user: {exec: {<<: *helper, provideClusterInfo: true}}
  files:
    bin/helper: |
      #!/bin/sh -e
      for part in '"interactive":false' '"server":"https://127.0.0.1:6443"' '"tls-server-name":"localhost"' \
        '"certificate-authority-data":"{{base64 api.crt}}"' '"config":{"audience":"ours"}' '"kind":"ExecCredential"'; do
        echo "$KUBERNETES_EXEC_INFO" | grep -qF "$part"
      done
      printf 'apiVersion: client.authentication.k8s.io/v1\nkind: ExecCredential\nstatus:\n  token: {{robot}}\n'
  is: robot
a token before a helper: {user: {token: "{{admin}}", exec: *helper}}
a certificate before a helper: {user: {<<: *alice, exec: *helper}, is: p-256}
a helper for kubectl proxy: {cluster: {server: "http://127.0.0.1:8001"}, user: {exec: *helper}}
a helper that is not installed: {user: {exec: {<<: *helper, command: gone, installHint: "Ask\nthe desk"}}, refused: "not found: Ask the desk"}
a helper that fails: {user: {exec: {<<: *helper, command: "false"}}, refused: "exit status: 1"}
a helper that gives nothing: {user: {exec: {<<: *helper, args: []}}, files: *prints, refused: no token}
a helper that answers in another version: {user: {exec: *helper}, env: {VERSION: v1beta1}, files: *prints, refused: no ExecCredential of}
a helper of v1alpha1: {user: {exec: {<<: *helper, apiVersion: client.authentication.k8s.io/v1alpha1}}, env: {VERSION: v1alpha1}, files: *prints, refused: update the}
a helper of v1 with no interactiveMode: {user: {exec: {<<: *helper, interactiveMode: null}}, files: *prints, refused: interactiveMode}
a helper that needs a terminal: {user: {exec: {<<: *helper, interactiveMode: Always}}, files: *prints, refused: needs a terminal}

# Auth providers
an ID token:
  user: {auth-provider: {name: oidc, config: &oidc {idp-issuer-url: "{{issuer}}/", client-id: cli, client-secret: s&cret, id-token: "{{robot}}"}}}
  is: robot
an expired ID token: {user: {auth-provider: {name: oidc, config: {<<: *oidc, id-token: "{{expired}}", refresh-token: refresh-a}}}, is: robot}
only a refresh token: {user: {auth-provider: {name: oidc, config: {<<: *oidc, id-token: "", refresh-token: refresh-a}}}, is: robot}
a withdrawn refresh token: {user: {auth-provider: {name: oidc, config: {<<: *oidc, id-token: "", refresh-token: old}}}, refused: sign in again}
the provider gcp: {user: {auth-provider: {name: gcp, config: {access-token: "{{admin}}"}}}, refused: gke-gcloud-auth-plugin}

# Proxies. That on 3129 wants a password.
HTTPS_PROXY:
  cluster: &corp {server: "https://api.corp.test:6443", tls-server-name: localhost}
  env: &proxy {HTTPS_PROXY: "http://127.0.0.1:3128"}
  via: &usual http://3128 api.corp.test
HTTPS_PROXY and a loopback address: {env: *proxy}
HTTPS_PROXY and localhost: {env: *proxy, cluster: {server: "https://localhost:6443"}}
HTTPS_PROXY in a Pod:
  env: {<<: [*proxy, *bundle], KUBECONFIG: "", KUBERNETES_SERVICE_HOST: p-256.test, KUBERNETES_SERVICE_PORT: "6443"}
  files: {pod/token: "{{robot}}"}
  is: robot
  via: http://3128 p-256.test
a proxy with no scheme: {cluster: *corp, env: {https_proxy: "127.0.0.1:3128", HTTPS_PROXY: ""}, via: *usual}
a proxy in both cases: {cluster: *corp, env: {<<: *proxy, https_proxy: "127.0.0.1:3129"}, via: *usual}
a proxy with an unknown scheme: {cluster: *corp, env: {HTTPS_PROXY: "tcp://127.0.0.1:3128/"}, via: *usual}
a proxy that is no URL: {cluster: *corp, env: {HTTPS_PROXY: "not set"}, refused: HTTPS_PROXY is not a URL}
a proxy that is down: {cluster: *corp, env: {HTTPS_PROXY: "127.0.0.1:3127"}, refused: "through the proxy 127.0.0.1:3127"}
a proxy with a password: {cluster: *corp, env: {HTTPS_PROXY: "me:p%40ss@127.0.0.1:3129"}, via: http://3129 api.corp.test}
a proxy with a bare @ in its password: {cluster: *corp, env: {HTTPS_PROXY: "http://me:p@ss@127.0.0.1:3129"}, via: http://3129 api.corp.test}
a proxy with the wrong password: {cluster: *corp, env: {HTTPS_PROXY: "you:p%40ss@127.0.0.1:3129"}, refused: proxy authorization}
HTTP_PROXY and ALL_PROXY for TLS: {cluster: *corp, env: {HTTP_PROXY: "127.0.0.1:3128", ALL_PROXY: "127.0.0.1:3128"}}
HTTP_PROXY without TLS:
  cluster: {server: "http://api.corp.test:8001"}
  env: {<<: *proxy, HTTP_PROXY: "http://me:p%40ss@127.0.0.1:3129"}
  via: http://3129 api.corp.test
socks5h in HTTPS_PROXY: {cluster: *corp, env: {HTTPS_PROXY: "socks5h://127.0.0.1:3128"}, via: socks5://3128 api.corp.test}
NO_PROXY with the parent domain: {cluster: *corp, env: {<<: *proxy, NO_PROXY: corp.test}}
NO_PROXY with spaces and capitals: {cluster: *corp, env: {<<: *proxy, no_proxy: "a, *.CORP.test ,b"}}
NO_PROXY with a star: {cluster: *corp, env: {<<: *proxy, NO_PROXY: "*"}}
NO_PROXY with the port: {cluster: *corp, env: {<<: *proxy, NO_PROXY: "api.corp.test:6443"}}
NO_PROXY with near misses: {cluster: *corp, env: {<<: *proxy, NO_PROXY: "orp.test,.api.corp.test,corp.test:443,192.0.2.0/24,"}, via: *usual}
NO_PROXY with a network: {cluster: &address {server: "https://192.0.2.1:6443", tls-server-name: localhost}, env: {<<: *proxy, NO_PROXY: 192.0.0.0/16}}
NO_PROXY with the address and an empty item: {cluster: *address, env: {<<: *proxy, NO_PROXY: "192.0.2.1,"}}
NO_PROXY with another address and an empty item: {cluster: *address, env: {<<: *proxy, NO_PROXY: "127.0.0.1,"}, via: http://3128 192.0.2.1}
proxy-url before all variables:
  cluster: {proxy-url: "http://127.0.0.1:3128"}
  env: {HTTPS_PROXY: "127.0.0.1:3129", NO_PROXY: "*"}
  via: http://3128 127.0.0.1
proxy-url with TLS:
  cluster: {server: "https://p-256.test:6443", certificate-authority: pki/root.crt, proxy-url: "https://127.0.0.1:3128"}
  via: https://3128 p-256.test
proxy-url with TLS of another authority: {cluster: {proxy-url: "https://127.0.0.1:3128"}, refused: unknown authority}
proxy-url with SOCKS: {cluster: {proxy-url: "socks5://127.0.0.1:3128"}, via: socks5://3128 127.0.0.1}
proxy-url with SOCKS and a password: {cluster: {<<: *corp, proxy-url: "socks5://me:p%40ss@127.0.0.1:3129"}, via: socks5://3129 api.corp.test}
proxy-url with SOCKS and a needless password: {cluster: {proxy-url: "socks5://me:p%40ss@127.0.0.1:3128"}, via: socks5://3128 127.0.0.1}
proxy-url with SOCKS, without TLS: {cluster: {server: "http://localhost:8001", proxy-url: "socks5://127.0.0.1:3128"}, via: socks5://3128 localhost}
proxy-url with no scheme: {cluster: {proxy-url: "127.0.0.1:3128"}, refused: proxy-url}
