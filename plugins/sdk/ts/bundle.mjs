// For the bundler in jco: these imports are the host's to provide.
export default { external: [/^berth:/] };
