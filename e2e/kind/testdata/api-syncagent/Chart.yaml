apiVersion: v2
name: api-syncagent
description: A stand-in with the names, the selector and the values of api-syncagent's chart
version: 0.6.2
