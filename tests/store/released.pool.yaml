hosts:
- name: h1
  connection:
    host: h1
    config:
      transport: local
  labels:
    rack: a
- name: h2
  connection:
    host: h2
    config:
      transport: local
  labels:
    host.num_cpus: '8'
- name: h3
  connection:
    host: '192.0.2.3'
    user: root
    port: 22
    password:
      _stored: true
  labels: {}
- name: h4
  connection:
    host: '192.0.2.4'
    user: root
    port: 22
  labels: {}
- name: h5
  connection:
    host: h5
    config:
      remote:
        api_key:
          _stored: true
        db-pass:
          _stored: true
        token:
          _stored: true
      transport: remote
  labels: {}
