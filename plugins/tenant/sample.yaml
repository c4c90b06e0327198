apiVersion: examples.berth.dev/v1
kind: Tenant
metadata:
  name: shop
spec:
  cpu: 4
  admins: [shop-admin]
