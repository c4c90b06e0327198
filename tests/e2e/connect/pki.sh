#!/usr/bin/env bash
# Makes the keys and certificates of surroundings.yaml in the working directory.
set -euo pipefail

export OPENSSL_CONF=/dev/null
authority=(-addext 'basicConstraints=critical,CA:TRUE')
past=(-not_before 20200101000000Z -not_after 20210101000000Z)

key() {
  case $2 in
  P-*) openssl genpkey -algorithm EC -pkeyopt "ec_paramgen_curve:$2" ;;
  ED25519) openssl genpkey -algorithm "$2" ;;
  *) openssl genpkey -quiet -algorithm RSA -pkeyopt "rsa_keygen_bits:$2" ;;
  esac >"$1.key"
}

# certify NAME ISSUER FLAG... has a P-256 key, unless NAME.key is there. Its own name is no issuer.
certify() {
  local name=$1 issuer=$2 by=()
  shift 2
  [ -f "$name.key" ] || key "$name" P-256
  [ "$issuer" = "$name" ] || by=(-CA "$issuer.crt" -CAkey "$issuer.key")
  openssl req -x509 -key "$name.key" -subj "/CN=${name#*/}" -out "$name.crt" "${by[@]}" "$@"
}

# serve NAME ISSUER FLAG... is for the host NAME.test, and its file has its issuer too.
serve() {
  certify "servers/$1" "$2" -addext "subjectAltName=DNS:$1.test" "${@:3}"
  [ "$2" = "servers/$1" ] || cat "$2.crt" >>"servers/$1.crt"
}

# under NAME ISSUER FLAG... makes an authority, and a server below it.
under() {
  certify "$@"
  serve "$1" "$1"
}

mkdir servers clients
certify root root "${authority[@]}"
certify stranger stranger "${authority[@]}"

for type in P-256 P-384 P-521 ED25519 1024 2048; do
  name=${type,,}
  key "clients/$name" "$type" && certify "clients/$name" root
  key "servers/$name" "$type" && serve "$name" root
done
cp clients/2048.key clients/microk8s.key && certify clients/microk8s root -x509v1
certify clients/expired root "${past[@]}"
openssl rsa -traditional -in clients/2048.key -out clients/pkcs1.key
{ openssl ecparam -name prime256v1 && openssl ec -in clients/p-256.key; } >clients/sec1.key
sed 's/ RSA / /' clients/pkcs1.key >clients/mislabelled.key
openssl pkey -aes256 -passout pass:secret -in clients/p-256.key -out clients/encrypted.key
{ openssl x509 -text -in clients/p-256.crt && cat clients/p-256.key; } | sed 's/$/\r/' >clients/both.pem

serve self-signed servers/self-signed "${authority[@]}"
serve expired root "${past[@]}"
serve future root -not_before 21000101000000Z -not_after 21010101000000Z
serve for-clients root -addext extendedKeyUsage=clientAuth
serve any-usage root -addext extendedKeyUsage=anyExtendedKeyUsage
serve critical root -addext 1.2.3.4=critical,ASN1:NULL
serve sha1 root -sha1
serve sha512 root -sha512
certify servers/common-name root -subj /CN=common-name.test
certify servers/wildcard root -addext 'subjectAltName=DNS:*.test'
certify proxy root -addext subjectAltName=IP:127.0.0.1

under intermediate root "${authority[@]}"
certify clients/chained intermediate && cat intermediate.crt >>clients/chained.crt
certify servers/no-chain intermediate -addext subjectAltName=DNS:no-chain.test
under not-authority root -addext basicConstraints=CA:FALSE
under v1-intermediate root -x509v1
under no-cert-sign root "${authority[@]}" -addext keyUsage=digitalSignature
under client-authority root "${authority[@]}" -addext extendedKeyUsage=clientAuth
under permitted root "${authority[@]}" -addext 'nameConstraints=critical,permitted;DNS:test'
under not-permitted root "${authority[@]}" -addext 'nameConstraints=critical,permitted;DNS:corp.test'
under excluded root "${authority[@]}" -addext 'nameConstraints=excluded;DNS:excluded.test'
under void-exclusion root "${authority[@]}" -addext 'nameConstraints=excluded;DNS:test.'
under odd-mask root "${authority[@]}" -addext 'nameConstraints=excluded;IP:10.0.0.0/255.0.255.255'
certify mixed root "${authority[@]}" -addext 'nameConstraints=permitted;email:Bob@corp.test,permitted;URI:.corp.test'
also() { certify "servers/$1" "$2" -addext "subjectAltName=DNS:$1.test,$3" && cat "$2.crt" >>"servers/$1.crt"; }
also mixed mixed email:Bob@CORP.test,URI:spiffe://a.corp.test/b
also other-mailbox mixed email:bob@corp.test
also uri-of-address mixed URI:spiffe://10.0.0.1/b
also empty-label mixed DNS:a..test
serve no-usage root -addext extendedKeyUsage=DER:3000
certify shallow root -addext basicConstraints=CA:TRUE,pathlen:0
under too-deep shallow "${authority[@]}" && cat shallow.crt >>servers/too-deep.crt

under v1-root v1-root -x509v1
under expired-root expired-root "${authority[@]}" "${past[@]}"
under leaf-root leaf-root -addext basicConstraints=CA:FALSE
cp clients/1024.key short-root.key && under short-root short-root "${authority[@]}"
cp clients/2048.key rsa-root.key && certify rsa-root rsa-root "${authority[@]}"
serve pss rsa-root -sigopt rsa_padding_mode:pss -sigopt rsa_pss_saltlen:digest
certify twin twin -subj /CN=root "${authority[@]}"

broken=$'-----BEGIN CERTIFICATE-----\n!!!!\n-----END CERTIFICATE-----'
{ echo "# Ours" && echo "$broken" && cat twin.crt twin.key root.crt; } >bundle.crt
{ cat stranger.crt && sed 's/^/  /' root.crt; } >indented.crt
openssl x509 -in root.crt -outform DER -out root.der
mkdir directory && cp root.crt directory/
: >empty
